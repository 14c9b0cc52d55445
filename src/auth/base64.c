#include <openssl/evp.h>
#include <stdlib.h>

#include "primitives.h"

void base64_append(struct buffer *out, const uint8_t *data, size_t size)
{
    buffer_reserve(out, BASE64_SIZE(size) + 1); /* OpenSSL adds a terminator */
    EVP_EncodeBlock((uint8_t *)buffer_extend(out, BASE64_SIZE(size)), data, (int)size);
}

size_t base64_decode(struct bytes text, uint8_t *out, size_t capacity)
{
    if (text.size == 0 || text.size % 4 != 0 || text.size > BASE64_SIZE(capacity))
        return 0;
    size_t padding = (text.data[text.size - 1] == '=') + (text.data[text.size - 2] == '=');
    size_t size = text.size / 4 * 3 - padding;

    /* OpenSSL decodes padding as zeroes, wherever it stands, and skips outer blanks. Only text that
     * encodes back to itself is well formed. */
    size_t scratch_size = 2 * text.size + 1;
    uint8_t *decoded = xcalloc(1, scratch_size);
    uint8_t *encoded = decoded + text.size;
    bool valid = size <= capacity &&
                 EVP_DecodeBlock(decoded, (const uint8_t *)text.data, (int)text.size) > 0 &&
                 EVP_EncodeBlock(encoded, decoded, (int)size) == (int)text.size &&
                 crypto_equal(encoded, text.data, text.size);
    if (valid)
        memcpy(out, decoded, size);
    OPENSSL_cleanse(decoded, scratch_size);
    free(decoded);
    return valid ? size : 0;
}
