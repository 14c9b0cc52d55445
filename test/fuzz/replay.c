/* Usage: replay TARGET PATH...
 * Tries files, or all the files of directories, without libFuzzer. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

static void (*target)(struct bytes input);
static unsigned tried;

static int try_file(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    if (kind == FTW_D)
        return 0;
    fprintf(stderr, "%s\n", path);
    FILE *file = fopen(path, "re");
    expect(file != NULL);
    size_t size = (size_t)status->st_size;
    char *input = xmalloc(size + (size == 0));
    expect(fread(input, 1, size, file) == size);
    fclose(file);
    target((struct bytes){input, size});
    free(input);
    tried++;
    return 0;
}

int main(int count, char **arguments)
{
    expect(count > 2);
#define CHOOSE(name) target = strcmp(arguments[1], #name) == 0 ? fuzz_##name : target;
    FUZZ_TARGETS(CHOOSE)
    expect(target != NULL);
    for (int i = 2; i < count; i++)
        expect(nftw(arguments[i], try_file, 4, 0) == 0);
    expect(tried > 0);
    return 0;
}
