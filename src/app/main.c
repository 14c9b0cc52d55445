/* The command line. */
#include <ares.h>
#include <errno.h>
#include <getopt.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/check.h"
#include "admin/control.h"
#include "cluster/libpq.h"
#include "net/tls.h"
#include "net/worker.h"

struct arguments {
    struct control_options control;
    bool check;
    bool connect;
    char *source;
};

static const struct option long_options[] = {
    {"check", no_argument, NULL, 'c'},
    {"daemon", no_argument, NULL, 'd'},
    {"quiet", no_argument, NULL, 'q'},
    {"verbose", no_argument, NULL, 'v'},
    {"user", required_argument, NULL, 'u'},
    {"version", no_argument, NULL, 'V'},
    {"help", no_argument, NULL, 'h'},
    {"connect", no_argument, NULL, 'C'},
    {"takeover", no_argument, NULL, 'R'},
    {"reboot", no_argument, NULL, 'R'},
    {0},
};

static void print_help(void)
{
    const char *name = program_invocation_name;
    printf("%s is a connection pooler for PostgreSQL.\n"
           "\n"
           "Usage:\n"
           "  %s [OPTION]... CONFIG_FILE\n"
           "  %s [OPTION]... postgres://USER:PASSWORD@HOST/DATABASE\n"
           "\n"
           "CONFIG_FILE is a pgbouncer.ini, or YAML if its name ends in .yaml or .yml.\n"
           "\n"
           "Options:\n"
           "      --check          report every error in the configuration, and exit\n"
           "      --connect        with --check: also try every server, login and limit\n"
           "  -d, --daemon         go into the background once the sockets are bound\n"
           "  -q, --quiet          log nothing to standard error\n"
           "  -R, --takeover       replace the running process, and keep its clients\n"
           "      --reboot         the same\n"
           "  -u, --user=USERNAME  become this system user after reading the files\n"
           "  -v, --verbose        log more; may be repeated\n"
           "  -V, --version        show the version, and exit\n"
           "  -h, --help           show this help, and exit\n",
           name, name, name);
}

static void print_version(void)
{
    printf(VERSION_TEXT "\nlibuv %s\nadns: c-ares %s\ntls: %s\n", uv_version_string(), ares_version(NULL),
           OpenSSL_version(OPENSSL_VERSION));
#ifdef HAVE_SYSTEMD
    puts("systemd: yes");
#endif
}

static _Noreturn void exit_for_bad_usage(const char *problem)
{
    if (problem != NULL)
        fprintf(stderr, "%s: %s\n", program_invocation_name, problem);
    fprintf(stderr, "Try \"%s --help\" for more information.\n", program_invocation_name);
    exit(EXIT_FAILURE);
}

static struct arguments parse_arguments(int argc, char **argv)
{
    struct arguments arguments = {0};
    for (int option; (option = getopt_long(argc, argv, "dqRvu:Vh", long_options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            arguments.check = true;
            break;
        case 'C':
            arguments.connect = true;
            break;
        case 'd':
            arguments.control.daemon = true;
            break;
        case 'q':
            arguments.control.quiet = true;
            break;
        case 'R':
            arguments.control.takeover = true;
            break;
        case 'v':
            arguments.control.verbose++;
            break;
        case 'u':
            arguments.control.user = optarg;
            break;
        case 'V':
            print_version();
            exit(EXIT_SUCCESS);
        case 'h':
            print_help();
            exit(EXIT_SUCCESS);
        default:
            exit_for_bad_usage(NULL);
        }
    }
    if (optind != argc - 1)
        exit_for_bad_usage(optind == argc ? "no configuration file specified"
                                          : "give only one configuration file");
    if (arguments.connect && !arguments.check)
        exit_for_bad_usage("--connect goes with --check");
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

static int report_check(const struct arguments *arguments, const struct config *config,
                        struct config_diagnostics *diagnostics)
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
    struct tls_setup *tls = config ? tls_setup_load(&config->settings, &problem) : NULL;
    if (tls != NULL)
        tls_install(tls);
    bool valid = config != NULL && problem == NULL;
    if (problem != NULL)
        fprintf(stderr, "%s\n", problem);
    free(problem);
    if (valid)
        puts("The configuration is valid.");
    enum check_result result = valid ? CHECK_PASSED : CHECK_FAILED;
    if (valid && arguments->connect)
        result = check_connections(config, arguments->control.user);
    config_diagnostics_free(diagnostics);
    config_release(config);
    return (int)result;
}

int main(int argc, char **argv)
{
    struct arguments arguments = parse_arguments(argc, argv);
    struct config_diagnostics diagnostics = {0};
    struct config *config = load(&arguments, &diagnostics);
    libpq_clear_environment();
    if (arguments.check)
        return report_check(&arguments, config, &diagnostics);
    if (!control_start(config, arguments.control, &diagnostics))
        return EXIT_FAILURE;
    workers_run_control();
    return EXIT_SUCCESS;
}
