/* For a build without libmicrohttpd, whose configuration refuses http_listen. */
#include "web.h"

void web_start(void)
{
}

void web_set_accepting(bool accepting)
{
    (void)accepting;
}

void web_note_shutdown(void)
{
}
