/* The targets whose input is a script, and which differ only in who may act. */
#include "script.h"

void fuzz_client(struct bytes input)
{
    script_play(input, &(struct cast){0});
}

void fuzz_server(struct bytes input)
{
    script_play(input, &(struct cast){.servers_lie = true});
}

void fuzz_console(struct bytes input)
{
    script_play(input, &(struct cast){.has_console = true});
}
