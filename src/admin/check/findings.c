#include "findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/utf8.h"

void finding(struct findings *findings, enum severity severity, const char *remedy, const char *format, ...)
{
    static const char *const names[] = {"ok", "note", "warning", "error"};
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    /* Some of it is a server's, and goes to a terminal. */
    for (char *c = text; *c != '\0'; c++)
        *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    char printable[sizeof text * UTF8_ESCAPE_SIZE];
    *utf8_put_printable(printable, bytes_of(text), "") = '\0';
    printf("%s: %s\n", names[severity], printable);
    if (remedy != NULL)
        printf("    %s\n", remedy);
    findings->counts[severity]++;
}

enum check_result findings_sum_up(const struct findings *findings)
{
    unsigned errors = findings->counts[FINDING_ERROR], warnings = findings->counts[FINDING_WARNING];
    if (errors + warnings == 0)
        puts("Nothing that was tried would fail.");
    else
        printf("%u error%s, %u warning%s.\n", errors, errors == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    return errors > 0 ? CHECK_FAILED : warnings > 0 ? CHECK_WARNED : CHECK_PASSED;
}
