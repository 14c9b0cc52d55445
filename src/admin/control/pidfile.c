#include "pidfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *created;

/* Closes the file. */
static long read_pid(FILE *file)
{
    char line[32];
    long pid = fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
    fclose(file);
    return pid;
}

bool pidfile_is_free(const char *path, int predecessor)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    if (file == NULL && path != NULL && errno != ENOENT) {
        log_write(LEVEL_FATAL, "could not open pidfile '%s': %s", path, strerror(errno));
        return false;
    }
    if (file == NULL)
        return true;
    long pid = read_pid(file);
    if (predecessor != 0 && pid == predecessor)
        return true;
    /* In a container, the last process may well have had our pid. */
    if (pid <= 0 || pid > INT_MAX || (pid != getpid() && (kill((pid_t)pid, 0) == 0 || errno != ESRCH))) {
        log_write(LEVEL_FATAL, "pidfile '%s' exists, another instance running?", path);
        return false;
    }
    log_write(LEVEL_LOG, "stale pidfile, removing");
    unlink(path);
    return true;
}

/* Takes over the descriptor, of a file that has just been created at `draft`, and gives it its final name. */
static bool complete(int file, const char *draft, const char *path, int pid, enum log_level level)
{
    bool is_written = file >= 0 && fchmod(file, 0644) == 0 && dprintf(file, "%d\n", pid) > 0;
    if (file >= 0 && close(file) == 0 && is_written && rename(draft, path) == 0) {
        free(created);
        created = xstrdup(path);
        return true;
    }
    log_write(level, "could not write pidfile '%s': %s", path, strerror(errno));
    if (file >= 0)
        unlink(draft);
    return false;
}

bool pidfile_create(const char *path)
{
    return path == NULL || complete(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), path, path,
                                    getpid(), LEVEL_FATAL);
}

bool pidfile_replace(const char *path, int pid, enum log_level level)
{
    if (path == NULL)
        return true;
    char *draft = xasprintf("%s.XXXXXX", path);
    bool is_replaced = complete(mkostemp(draft, O_CLOEXEC), draft, path, pid, level);
    free(draft);
    return is_replaced;
}

void pidfile_remove(void)
{
    FILE *file = created ? fopen(created, "re") : NULL;
    if (file != NULL && read_pid(file) == getpid())
        unlink(created);
}
