/* libpq's TLS options, as server_tls settings. */
#pragma once

#include "builder.h"

/* Each is "" if it is not set. */
struct url_tls {
    const char *mode;
    const char *root_file;
    const char *certificate_file;
    const char *key_file;
    const char *least_version;
    const char *most_version;
};

void url_apply_tls(struct builder *builder, const struct url_tls *tls);
