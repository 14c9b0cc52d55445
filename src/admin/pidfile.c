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

#include "util/log.h"

static char *created;

bool pidfile_is_free(const char *path)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    if (file == NULL && path != NULL && errno != ENOENT) {
        log_write(LEVEL_FATAL, "could not open pidfile '%s': %s", path, strerror(errno));
        return false;
    }
    if (file == NULL)
        return true;
    char line[32];
    long pid = fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
    fclose(file);
    /* In a container, the last process may well have had our pid. */
    if (pid <= 0 || pid > INT_MAX || (pid != getpid() && (kill((pid_t)pid, 0) == 0 || errno != ESRCH))) {
        log_write(LEVEL_FATAL, "pidfile '%s' exists, another instance running?", path);
        return false;
    }
    log_write(LEVEL_LOG, "stale pidfile, removing");
    unlink(path);
    return true;
}

bool pidfile_create(const char *path)
{
    if (path == NULL)
        return true;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    created = file >= 0 ? xstrdup(path) : NULL;
    if (file < 0 || fchmod(file, 0644) != 0 || dprintf(file, "%d\n", (int)getpid()) < 0 || close(file) != 0) {
        log_write(LEVEL_FATAL, "could not write pidfile '%s': %s", path, strerror(errno));
        return false;
    }
    return true;
}

void pidfile_remove(void)
{
    if (created != NULL)
        unlink(created);
}
