/* What http_listen serves. For the control thread; without that setting, each of these does nothing. */
#pragma once

#include <stdbool.h>

/* Once the configuration is in force and http_sockets are open. */
void web_start(void);
/* Off while another process is taking over. */
void web_set_accepting(bool accepting);
/* Whether an exit would cut a request short, or one could still be accepted. */
bool web_is_busy(void);
void web_note_reload(void);
void web_note_shutdown(void);
