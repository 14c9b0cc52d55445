/* For a build without libmicrohttpd, whose configuration refuses http_listen. */
#include "web.h"

void web_start(void)
{
}

void web_set_accepting(bool accepting)
{
    (void)accepting;
}

bool web_is_busy(void)
{
    return false;
}

void web_note_reload(void)
{
}

void web_note_shutdown(void)
{
}
