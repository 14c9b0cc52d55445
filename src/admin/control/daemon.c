#include "daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/hba.h"
#include "util/log.h"

static int to_parent = -1;

void daemon_fill_standard_streams(void)
{
    int null;
    while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
        continue;
    if (null >= 0)
        close(null);
}

static bool may_be_root(void)
{
    uid_t real, effective, saved;
    return getresuid(&real, &effective, &saved) != 0 || real == 0 || effective == 0 || saved == 0;
}

static bool switch_to(const struct passwd *user)
{
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    return initgroups(user->pw_name, gid) == 0 && setresgid(gid, gid, gid) == 0 &&
           setresuid(uid, uid, uid) == 0;
}

bool daemon_become_user(const char *name)
{
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (name != NULL && user == NULL) {
        log_write(LEVEL_FATAL, "could not find user '%s' to switch to", name);
        return false;
    }
    if (user != NULL && (user->pw_uid != geteuid() || may_be_root()) && !switch_to(user)) {
        log_write(LEVEL_FATAL, "could not switch to user '%s': %s", name, strerror(errno));
        return false;
    }
    if (may_be_root())
        log_write(LEVEL_FATAL, "PgBouncer should not run as root, and neither does pgcarpool: use --user");
    return !may_be_root();
}

static bool uses_pam(const struct config *config)
{
    enum auth_type type = config->settings.auth_type;
    return type == AUTH_PAM || (type == AUTH_HBA && hba_has_method(config, AUTH_PAM));
}

void daemon_restrict(const struct config *config)
{
    /* A core would have every secret. The hard limit stays, so that an operator can ask for one. */
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, core.rlim_max});
    if (!uses_pam(config))
        prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
}

void daemon_review_restrictions(const struct config *before, const struct config *next)
{
    if (uses_pam(next) && !uses_pam(before) && prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) == 1)
        log_write(LEVEL_WARNING, "PAM modules cannot run set-id helpers such as unix_chkpwd, as this process "
                                 "started without PAM; if they need to, restart it or use --takeover");
}

static _Noreturn void await_daemon(pid_t child, int from_daemon)
{
    char byte;
    waitpid(child, NULL, 0);
    _exit(TEMP_FAILURE_RETRY(read(from_daemon, &byte, 1)) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool daemon_detach(void)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child > 0) {
        close(ends[1]);
        await_daemon(child, ends[0]);
    }
    /* Only the leader of a session can acquire a terminal, hence the second fork. */
    if (child < 0 || setsid() < 0 || (child = fork()) < 0) {
        log_write(LEVEL_FATAL, "could not go into the background: %s", strerror(errno));
        return false;
    }
    if (child > 0)
        _exit(EXIT_SUCCESS);
    close(ends[0]);
    to_parent = ends[1];
    return true;
}

void daemon_leave_standard_streams(void)
{
    log_use_stderr(LEVEL_NONE);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    close(null);
}

void daemon_report_ready(void)
{
    if (write(to_parent, "", 1) != 1)
        log_write(LEVEL_WARNING, "the process that started this one has gone");
    close(to_parent);
}
