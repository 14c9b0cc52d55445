#include "scram_text.h"

#include <ctype.h>

#include "primitives.h"

struct bytes scram_take_field(struct bytes *text, char separator)
{
    const char *end = memchr(text->data, separator, text->size);
    struct bytes field = bytes_first(*text, end ? (size_t)(end - text->data) : text->size);
    *text = bytes_after(*text, field.size + (end != NULL));
    return field;
}

bool scram_has_attribute(struct bytes text, char name)
{
    return text.size >= 2 && text.data[0] == name && text.data[1] == '=';
}

bool scram_take_attribute(struct bytes *text, char name, struct bytes *value)
{
    if (!scram_has_attribute(*text, name))
        return false;
    *value = bytes_after(scram_take_field(text, ','), 2);
    return true;
}

bool scram_only_extensions(struct bytes text)
{
    struct bytes value;
    while (text.size > 0) {
        if (!isalpha((unsigned char)text.data[0]) || !scram_take_attribute(&text, text.data[0], &value))
            return false;
    }
    return true;
}

bool scram_nonce_valid(struct bytes nonce)
{
    for (size_t i = 0; i < nonce.size; i++) {
        if (nonce.data[i] < '!' || nonce.data[i] > '~')
            return false;
    }
    return nonce.size > 0;
}

bool scram_read_key(struct bytes text, uint8_t key[SCRAM_KEY_SIZE])
{
    return base64_decode(text, key, SCRAM_KEY_SIZE) == SCRAM_KEY_SIZE;
}

bool scram_read_salt(struct bytes salt_text, struct bytes iterations_text, struct scram_salt *salt)
{
    uint64_t iterations = 0;
    for (size_t i = 0; i < iterations_text.size; i++) {
        if (!isdigit((unsigned char)iterations_text.data[i]))
            return false;
        iterations = iterations * 10 + (uint64_t)(iterations_text.data[i] - '0');
        if (iterations > INT32_MAX)
            return false;
    }
    *salt = (struct scram_salt){.iterations = (uint32_t)iterations};
    salt->size = (uint32_t)base64_decode(salt_text, salt->data, sizeof salt->data);
    return salt->iterations > 0 && salt->size > 0;
}
