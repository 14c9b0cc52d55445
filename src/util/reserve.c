#include "util/reserve.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* In pieces, as malloc would turn one large gap into an arena that serves a single thread. */
enum {
    PIECE_SIZE = 8 << 20,
    MAX_PIECES = 16,
    DEFAULT_MMAP_THRESHOLD = 128 * 1024,
};

atomic_bool reserve_is_in_use;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void *pieces[MAX_PIECES];
    size_t count;
    size_t full_count;
    size_t ceiling; /* what was allocated when the reserve fell below half */
} reserve;          /* under lock */

static void *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static bool can_map(size_t size)
{
    void *memory = map(size);
    return memory != NULL && munmap(memory, size) == 0;
}

bool memory_has_room(size_t size)
{
    if (memory_is_short())
        return false;
    if (can_map(size))
        return true;
    void *volatile memory = malloc(size); /* or the compiler would assume success */
    bool has_room = memory != NULL;
    free(memory);
    return has_room;
}

static size_t allocated_size(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static bool is_low(void)
{
    return 2 * reserve.count < reserve.full_count;
}

static bool take_piece(void)
{
    void *piece = map(PIECE_SIZE);
    if (piece != NULL)
        reserve.pieces[reserve.count++] = piece;
    return piece != NULL;
}

void reserve_fill(void)
{
    pthread_mutex_lock(&lock);
    /* Under a tight limit, no more than it leaves. */
    while (reserve.count < MAX_PIECES && can_map((reserve.count + 2) * PIECE_SIZE) && take_piece())
        reserve.full_count = reserve.count;
    pthread_mutex_unlock(&lock);
}

bool reserve_draw(void)
{
    pthread_mutex_lock(&lock);
    bool has_any = reserve.count > 0;
    if (has_any) {
        /* Fixing the threshold makes large blocks return to the system when they are freed. */
        mallopt(M_MMAP_THRESHOLD, DEFAULT_MMAP_THRESHOLD);
        bool was_low = is_low();
        munmap(reserve.pieces[--reserve.count], PIECE_SIZE);
        if (is_low() && !was_low)
            reserve.ceiling = allocated_size();
        reserve_is_in_use = true;
    }
    pthread_mutex_unlock(&lock);
    return has_any;
}

bool reserve_draw_for_mapping(size_t size)
{
    return !can_map(size) && reserve_draw();
}

size_t reserve_review(void)
{
    if (memory_is_short())
        malloc_trim(0);
    pthread_mutex_lock(&lock);
    while (reserve.count < reserve.full_count && take_piece())
        continue;
    /* Small blocks that were freed stay with malloc, so the pieces that they came from may never return. */
    size_t allocated = is_low() ? allocated_size() : 0;
    size_t excess =
        allocated > 0 && allocated >= reserve.ceiling ? allocated - reserve.ceiling + PIECE_SIZE : 0;
    reserve_is_in_use = excess > 0;
    pthread_mutex_unlock(&lock);
    return excess;
}
