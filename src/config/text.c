#include "text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lookalikes.h"
#include "util/reserve.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static const char *read_contents(struct text_file *file, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return strerror(errno);
    bool is_null_device = S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
    if (!S_ISREG(status.st_mode) && !is_null_device)
        return "not a regular file";
    size_t expected = (size_t)status.st_size;
    if (expected > MAX_FILE_SIZE)
        return "larger than the limit of " TEXT_OF(MAX_FILE_MIB) " MiB";
    /* For what is made of it too. */
    if (!memory_has_room(8 * expected + LARGE_ALLOCATION))
        return "there is not enough memory to load it";

    /* Asking for one byte more notices a file that is still being written. */
    file->data = file->unread = xcalloc(expected + 2, 1);
    ssize_t got;
    while ((got = read(descriptor, file->data + file->size, expected + 1 - file->size)) > 0)
        file->size += (size_t)got;
    if (got < 0)
        return strerror(errno);
    return file->size == expected ? NULL : "it changed while it was being read";
}

const char *text_file_read(struct text_file *file, const char *path, struct config_diagnostics *diagnostics)
{
    *file = (struct text_file){.place = {diagnostics, path, 0}};
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return strerror(errno);
    const char *problem = read_contents(file, descriptor);
    close(descriptor);
    if (problem != NULL)
        text_file_free(file);
    errno = 0;
    return problem;
}

char *text_file_next_line(struct text_file *file)
{
    char *end_of_file = file->data + file->size;
    while (file->unread < end_of_file) {
        char *line = file->unread;
        char *end = line + strcspn(line, "\r\n");
        file->place.line++;
        if (*end == '\0' && end < end_of_file) {
            report_error(file->place,
                         "the file has a zero byte, as UTF-16 and binary files do; save it as UTF-8");
            file->unread = end_of_file;
            return NULL;
        }
        file->unread = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
        *end = '\0';

        /* Joining files leaves marks on later lines too. */
        if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            line += strlen(BYTE_ORDER_MARK);
        line = trim(line);
        if (*line != '\0' && !starts_comment(*line)) {
            warn_of_lookalikes(file->place, line, &file->lookalikes_seen);
            return line;
        }
    }
    return NULL;
}

void text_file_free(struct text_file *file)
{
    if (file->data != NULL)
        explicit_bzero(file->data, file->size);
    free(file->data);
    file->data = NULL;
}

bool is_blank(char c)
{
    return c != '\0' && strchr(BLANKS, c) != NULL;
}

bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

bool starts_comment(char c)
{
    return c == ';' || c == '#';
}

char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

char *trim(char *text)
{
    text = skip_blanks(text);
    size_t length = strlen(text);
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

bool is_one_of(const char *word, const char *words)
{
    while (*words != '\0') {
        size_t length = strcspn(words, " ");
        if (strncasecmp(word, words, length) == 0 && word[length] == '\0')
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

char *take_quoted(char **cursor)
{
    char *contents = *cursor;
    char quote = *contents;
    char *out = contents;
    for (char *in = contents + 1; *in != '\0'; in++) {
        if (*in == quote && *++in != quote) {
            *out = '\0';
            *cursor = in;
            return contents;
        }
        *out++ = *in;
    }
    return NULL;
}
