#include "confine.h"

#include <errno.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../simulation/world.h"

enum {
    MAX_MEMORY_FILES = 8
};

static struct file {
    char *name;
    struct bytes contents;
} files[MAX_MEMORY_FILES];

/* The entry of that name, or else a free one, or NULL. */
static struct file *file_for(const char *name)
{
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        if (file->name == NULL || strcmp(file->name, name) == 0)
            return file;
    }
    return NULL;
}

static void remove_file(struct file *file)
{
    free(file->name);
    free_bytes(file->contents);
    *file = (struct file){0};
}

void files_put(const char *name, struct bytes contents)
{
    struct file *file = file_for(name);
    if (file != NULL) {
        remove_file(file);
        *file = (struct file){xstrdup(name), exact_bytes(contents)};
    }
}

void files_put_all(const char *first_name, struct bytes input,
                   void (*put)(const char *name, struct bytes contents))
{
    put(first_name, take_until(&input, "==> "));
    while (input.size > 0) {
        char *name = take_string(&input, "\n");
        put(name, take_until(&input, "==> "));
        free(name);
    }
}

void files_remove_all(void)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        remove_file(&files[i]);
}

WRAPPER(int, open64, (const char *path, int flags, ...))
{
    const struct file *file = file_for(path);
    if (file == NULL || file->name == NULL) {
        errno = ENOENT;
        return -1;
    }
    int descriptor = memfd_create("input", MFD_CLOEXEC);
    expect(pwrite(descriptor, file->contents.data, file->contents.size, 0) == (ssize_t)file->contents.size);
    return descriptor;
}

WRAPPER(int, access, (const char *path, int mode))
{
    const struct file *file = file_for(path);
    errno = ENOENT;
    return file != NULL && file->name != NULL ? 0 : -1;
}

/* These three take the C library's place for libpq too. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter) */

int socket(int domain, int type, int protocol)
{
    fuzz_fail("a socket was asked for");
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found)
{
    fuzz_fail("a name was looked up");
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *space, size_t size, struct passwd **found)
{
    *found = NULL;
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter) */

/* No file can be below /dev/null, so libpq and libldap find none of their own. */
__attribute__((constructor)) static void hide_environment(void)
{
    setenv("HOME", "/dev/null", 1);
    setenv("PGSYSCONFDIR", "/dev/null", 1);
    setenv("LDAPNOINIT", "1", 1);
    unsetenv("PGPASSFILE");
    unsetenv("PGSERVICEFILE");
    unsetenv("PGSERVICE");
}
