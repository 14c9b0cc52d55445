/* The value of http_listen. */
#pragma once

struct http_listen {
    char host[256]; /* an address, a name or "*" */
    int port;
};

/* Returns NULL, or what is wrong with the text. */
const char *http_listen_parse(struct http_listen *parsed, const char *text);
