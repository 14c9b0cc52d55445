/* The command line. */
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <openssl/crypto.h>
#include <openssl/ssl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/control.h"
#include "net/tls.h"
#include "net/worker.h"

static const char usage[] = "pgcarpool is a connection pooler for PostgreSQL.\n"
                            "\n"
                            "Usage:\n"
                            "  pgcarpool [OPTION]... FILE    with a pgbouncer.ini or a pgcarpool.yaml\n"
                            "  pgcarpool [OPTION]... URL     with postgres://user:password@host/database\n"
                            "\n"
                            "Options:\n"
                            "      --check        report every error in the configuration, and exit\n"
                            "  -q, --quiet        log nothing to standard error\n"
                            "  -v, --verbose      log more; may be repeated\n"
                            "  -u, --user=NAME    become this system user after reading the files\n"
                            "  -V, --version      show the version, and exit\n"
                            "  -h, --help         show this help, and exit\n";

struct arguments {
    struct control_options control;
    bool check;
    const char *user;
    char *source;
};

static _Noreturn void exit_for_bad_usage(void)
{
    fputs("Try \"pgcarpool --help\" for more information.\n", stderr);
    exit(EXIT_FAILURE);
}

static struct arguments parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"check", no_argument, NULL, 'c'},
        {"quiet", no_argument, NULL, 'q'},
        {"verbose", no_argument, NULL, 'v'},
        {"user", required_argument, NULL, 'u'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct arguments arguments = {0};
    for (int option; (option = getopt_long(argc, argv, "qvu:Vh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            arguments.check = true;
            break;
        case 'q':
            arguments.control.quiet = true;
            break;
        case 'v':
            arguments.control.verbose++;
            break;
        case 'u':
            arguments.user = optarg;
            break;
        case 'V':
            printf(VERSION_TEXT "\nlibuv %s\n%s\n", uv_version_string(), OpenSSL_version(OPENSSL_VERSION));
            exit(EXIT_SUCCESS);
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit_for_bad_usage();
        }
    }
    if (optind != argc - 1) {
        fputs("pgcarpool: give exactly one configuration file or URL\n", stderr);
        exit_for_bad_usage();
    }
    arguments.source = argv[optind];
    return arguments;
}

static struct config *load(const struct arguments *arguments, struct config_diagnostics *diagnostics)
{
    char *source = arguments->source;
    if (!config_is_url(source))
        return config_load(source, NULL, arguments->check ? AUTH_FILE_REQUIRED : AUTH_FILE_MAY_BE_MISSING,
                           diagnostics);
    /* `ps` shows this very memory, and a password can stand in several places of a URL. */
    char *url = xstrdup(source), *rest = strchr(source, ':');
    memset(rest, '\0', strlen(rest));
    struct config *config = config_from_url(url, diagnostics);
    free_secret(url);
    return config;
}

static int report_check(const struct config *config, struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++) {
        enum log_level level = diagnostics->items[i].level;
        fprintf(stderr, "%s%s\n",
                level == LEVEL_ERROR     ? ""
                : level == LEVEL_WARNING ? "warning: "
                                         : "note: ",
                diagnostics->items[i].text);
    }
    char *problem = NULL;
    if (config != NULL)
        tls_setup_free(tls_setup_load(&config->settings, &problem));
    bool valid = config != NULL && problem == NULL;
    if (problem != NULL)
        fprintf(stderr, "%s\n", problem);
    free(problem);
    if (valid)
        puts("The configuration is valid.");
    config_diagnostics_free(diagnostics);
    config_release(config);
    return valid ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool become_user(const char *name)
{
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (name != NULL && user == NULL) {
        log_write(LEVEL_FATAL, "could not find user '%s' to switch to", name);
        return false;
    }
    if (user != NULL && user->pw_uid != geteuid() &&
        (initgroups(name, user->pw_gid) != 0 || setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0)) {
        log_write(LEVEL_FATAL, "could not switch to user '%s': %s", name, strerror(errno));
        return false;
    }
    if (geteuid() == 0)
        log_write(LEVEL_FATAL, "PgBouncer should not run as root, and neither does pgcarpool: use --user");
    return geteuid() != 0;
}

static bool set_up_tls(const struct config_settings *settings)
{
    char *problem = NULL;
    struct tls_setup *tls = tls_setup_load(settings, &problem);
    if (tls != NULL)
        tls_install(tls);
    else
        log_write(LEVEL_FATAL, "TLS setup failed: %s", problem);
    free(problem);
    return tls != NULL;
}

int main(int argc, char **argv)
{
    /* Other threads may be inside OpenSSL when the process exits. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct arguments arguments = parse_arguments(argc, argv);
    log_configure(-1, !arguments.control.quiet, arguments.control.verbose);
    struct config_diagnostics diagnostics = {0};
    struct config *config = load(&arguments, &diagnostics);
    if (arguments.check)
        return report_check(config, &diagnostics);

    if (config == NULL) {
        log_diagnostics(&diagnostics);
        log_write(LEVEL_FATAL, "cannot load config file");
        return EXIT_FAILURE;
    }
    if (!set_up_tls(&config->settings) ||
        !become_user(arguments.user ? arguments.user : config->settings.user) ||
        !control_start(config, arguments.control, &diagnostics)) {
        config_diagnostics_free(&diagnostics);
        config_release(config);
        return EXIT_FAILURE;
    }
    workers_run_control();
    return EXIT_SUCCESS;
}
