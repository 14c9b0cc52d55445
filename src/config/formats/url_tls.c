#include "url_tls.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#include "text.h"
#include "util/buffer.h"

/* The given path, or else the file's place in libpq's directory. The caller frees it. */
static char *path_or_default(const char *given, const char *name)
{
    char home[PATH_MAX];
    size_t size = sizeof home;
    if (*given != '\0' || uv_os_homedir(home, &size) != 0)
        return xstrdup(given);
    return xasprintf("%s/.postgresql/%s", home, name);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static void refuse_revocation_list(struct place place)
{
    char *path = path_or_default("", "root.crl");
    if (exists(path))
        report_error(place, "libpq would apply the revocation list \"%s\", which is not supported", path);
    free(path);
}

static void use_system_roots(struct builder *builder, const char *mode)
{
    /* A libpq older than this value leaves the mode at its usual default. */
    if (!is_one_of(mode, "prefer verify-full"))
        report_error(builder->source, "sslrootcert=system needs sslmode=verify-full");
    builder_set_unless_given(builder, "server_tls_sslmode", "verify-full");
}

static void use_root_file(struct builder *builder, const char *mode, const char *given)
{
    const char *ours = builder->config->settings.server_tls_ca_file;
    char *path = path_or_default(ours != NULL ? ours : given, "root.crt");
    bool must_verify = is_one_of(mode, "verify-ca verify-full");
    bool is_require = is_one_of(mode, "require");
    if ((must_verify || is_require) && exists(path)) {
        builder_set_unless_given(builder, "server_tls_ca_file", path);
        refuse_revocation_list(builder->source);
        mode = is_require ? "verify-ca" : mode;
    } else if (must_verify) {
        report_error(
            builder->source,
            "root certificate file \"%s\" does not exist; sslmode=%s needs it, or sslrootcert=system", path,
            mode);
    } else if (is_require && *given != '\0') {
        report_warning(builder->source, "the server is not verified: sslrootcert \"%s\" does not exist",
                       path);
    }
    builder_set_unless_given(builder, "server_tls_sslmode", mode);
    free(path);
}

static void use_certificate(struct builder *builder, const struct url_tls *tls)
{
    char *certificate = path_or_default(tls->certificate_file, "postgresql.crt");
    char *key = path_or_default(tls->key_file, "postgresql.key");
    if (exists(certificate)) {
        builder_set_unless_given(builder, "server_tls_cert_file", certificate);
        builder_set_unless_given(builder, "server_tls_key_file", key);
    } else if (*tls->certificate_file != '\0') {
        report_warning(builder->source, "no certificate is sent: sslcert \"%s\" does not exist", certificate);
    }
    free(certificate);
    free(key);
}

/* The N of TLSv1.N, or -1. */
static int minor_version(const char *text, int if_empty)
{
    static const char *const versions[] = {"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (strcasecmp(text, versions[i]) == 0)
            return (int)i;
    }
    return *text == '\0' ? if_empty : -1;
}

static void use_versions(struct builder *builder, const struct url_tls *tls)
{
    enum {
        USUAL_LEAST = 2,
        USUAL_MOST = 3
    };
    int least = minor_version(tls->least_version, USUAL_LEAST);
    int most = minor_version(tls->most_version, USUAL_MOST);
    if (least < 0 || most < least) {
        report_error(builder->source, "ssl_max_protocol_version must be one of TLSv1 to TLSv1.3, and not "
                                      "below ssl_min_protocol_version");
    } else if (least != USUAL_LEAST || most != USUAL_MOST) {
        struct buffer list = {0};
        for (int minor = least; minor <= most; minor++)
            buffer_printf(&list, "%stlsv1.%d", minor > least ? "," : "", minor);
        builder_set_unless_given(builder, "server_tls_protocols", buffer_string(&list));
        buffer_free(&list);
    }
}

void url_apply_tls(struct builder *builder, const struct url_tls *tls)
{
    if (strcmp(tls->root_file, "system") == 0)
        use_system_roots(builder, tls->mode);
    else
        use_root_file(builder, tls->mode, tls->root_file);
    use_certificate(builder, tls);
    use_versions(builder, tls);
}
