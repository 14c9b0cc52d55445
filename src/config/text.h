/* Text files, and cutting their text up in place. */
#pragma once

#include "report.h"

#define STRING_OF(text) #text
#define TEXT_OF(macro) STRING_OF(macro)
#define BLANKS " \t\r\n\f\v"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define MAX_FILE_MIB 64
#define MAX_FILE_SIZE ((size_t)MAX_FILE_MIB << 20)
#define MAX_INCLUDE_DEPTH 10
#define MAX_FILES 10000

struct text_file {
    char *data; /* with a terminator after `size` bytes */
    size_t size;
    char *unread;
    struct place place; /* of the line last returned */
    unsigned lookalikes_seen;
};

/* Reads a whole regular file, or /dev/null. Returns NULL, or else the reason for not doing so, and then errno
 * is ENOENT only if the file does not exist. `path` must outlive the file. */
const char *text_file_read(struct text_file *file, const char *path, struct config_diagnostics *diagnostics);
/* The next line that is neither blank nor a comment, trimmed, or NULL. Warns of characters in it that are
 * not what they seem. */
char *text_file_next_line(struct text_file *file);
/* Wipes the text. */
void text_file_free(struct text_file *file);

bool is_blank(char c);
bool is_quote(char c);
bool starts_comment(char c);
char *skip_blanks(char *text);
char *trim(char *text);
/* Whether `word` is one of the blank-separated `words`, in any letter case. */
bool is_one_of(const char *word, const char *words);
/* `*cursor` is at an opening quote, which stands for itself inside when doubled. Returns the contents and
 * moves past the closing quote, or returns NULL if there is none. */
char *take_quoted(char **cursor);
