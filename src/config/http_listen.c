#include "config/http_listen.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/bytes.h"

const char *http_listen_parse(struct http_listen *parsed, const char *text)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    struct bytes host = colon ? (struct bytes){text, (size_t)(colon - text)} : bytes_of("127.0.0.1");
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct bytes){host.data + 1, host.size - 2};
    else if (strcspn(host.data, ":/[], ") < host.size)
        return "expected one HOST:PORT, as in 127.0.0.1:9632 or [::1]:9632";
    if (host.size == 0 || host.size >= sizeof parsed->host)
        return "expected a host before the colon; * is every address";

    long number = port[strspn(port, "0123456789")] == '\0' ? strtol(port, NULL, 10) : 0;
    if (number < 1 || number > UINT16_MAX)
        return "expected a port from 1 to 65535 at the end, as in 127.0.0.1:9632";
    snprintf(parsed->host, sizeof parsed->host, "%.*s", (int)host.size, host.data);
    parsed->port = (int)number;
    return NULL;
}
