#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "util/alloc.h"

/* PCRE2's own match limit starts anew at each position in the text, and does not count the bytes that a
 * repeat runs over, so `a.*b` could take hours within it. We count the effort ourselves, in a callout before
 * each item of the pattern. Its unit is a byte passed over. */
enum {
    EFFORT_OF_STEP = 16,
    EFFORT_FOR_ANY_TEXT = 4 << 20,
    EFFORT_PER_BYTE = 256,
    MOST_EFFORT = 512 << 20,
    STACK_KIB = 1024,
};

struct pattern {
    pcre2_code *code;
    bool tells_digits_apart;
};

static _Thread_local struct searcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
    pcre2_jit_stack *stack;
    int64_t effort_left;
    size_t position;
} searcher;

static pthread_key_t searcher_key;

static int on_step(pcre2_callout_block *step, void *argument)
{
    struct searcher *own = argument;
    own->effort_left -= EFFORT_OF_STEP + llabs((int64_t)step->current_position - (int64_t)own->position);
    own->position = step->current_position;
    return own->effort_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static void free_searcher(void *argument)
{
    struct searcher *own = argument;
    pcre2_match_context_free(own->context);
    pcre2_match_data_free(own->data);
    pcre2_jit_stack_free(own->stack);
}

__attribute__((constructor)) static void create_searcher_key(void)
{
    pthread_key_create(&searcher_key, free_searcher);
}

static void prepare_searcher(void)
{
    searcher.context = pcre2_match_context_create(NULL);
    searcher.data = pcre2_match_data_create(1, NULL);
    searcher.stack = pcre2_jit_stack_create((size_t)32 << 10, (size_t)STACK_KIB << 10, NULL);
    pcre2_jit_stack_assign(searcher.context, NULL, searcher.stack);
    pcre2_set_heap_limit(searcher.context, STACK_KIB);
    pcre2_set_callout(searcher.context, on_step, &searcher);
    pthread_setspecific(searcher_key, &searcher);
}

struct pattern *pattern_compile(const char *source, struct place place)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                                     PCRE2_NEVER_UTF | PCRE2_AUTO_CALLOUT, &error, &offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR cause[256];
        pcre2_get_error_message(error, cause, sizeof cause);
        report_error(place, "invalid pattern at offset %zu: %s", offset, (const char *)cause);
        return NULL;
    }
    /* Where this fails, pcre2_match interprets the pattern. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    struct pattern *pattern = xmalloc(sizeof *pattern);
    /* An escape that names a digit has one in it, except for \cp to \cy. */
    uint32_t references;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    *pattern =
        (struct pattern){code, references > 0 || strpbrk(source, "0123456789") || strstr(source, "\\c")};
    return pattern;
}

bool pattern_tells_digits_apart(const struct pattern *pattern)
{
    return pattern->tells_digits_apart;
}

int64_t pattern_effort_for(struct bytes text)
{
    return MIN(EFFORT_FOR_ANY_TEXT + (int64_t)text.size * EFFORT_PER_BYTE, MOST_EFFORT);
}

enum search_result pattern_search(const struct pattern *pattern, struct bytes text, int64_t *effort)
{
    if (*effort < 0)
        return PATTERN_UNDECIDED;
    if (searcher.context == NULL)
        prepare_searcher();
    searcher.effort_left = *effort;
    searcher.position = 0;
    int result =
        pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.size, 0, 0, searcher.data, searcher.context);
    *effort = searcher.effort_left;
    if (result == PCRE2_ERROR_NOMATCH)
        return PATTERN_ABSENT;
    return result >= 0 ? PATTERN_FOUND : PATTERN_UNDECIDED;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern != NULL)
        pcre2_code_free(pattern->code);
    free(pattern);
}
