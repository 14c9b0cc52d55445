/* Who may see the page's panels. For the HTTP thread. */
#pragma once

#include "http.h"

/* Gives a token for a user's name and password, which come as Basic authentication. */
void web_log_in(struct http_request *request);
void web_log_out(struct http_request *request);
/* Answers the request and returns false, unless it bears a valid token. */
bool web_check_login(struct http_request *request);
