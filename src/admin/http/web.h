/* What http_listen serves. For the control thread; without that setting, each of these does nothing. */
#pragma once

#include <stdbool.h>

enum {
    MAX_HTTP_CONNECTIONS = 64,
    MAX_PAGE_LOGINS = 8, /* at once; each has a socket pair */
    /* With the listeners and the loops. */
    MAX_WEB_DESCRIPTORS = MAX_HTTP_CONNECTIONS + 2 * MAX_PAGE_LOGINS + 16,
};

/* Once the configuration is in force and http_sockets are open. */
void web_start(void);
/* Off while another process is taking over. */
void web_set_accepting(bool accepting);
/* Whether an exit would cut a request short, or one could still be accepted. */
bool web_is_busy(void);
void web_note_reload(void);
void web_note_shutdown(void);
