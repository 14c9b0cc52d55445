#include <iconv.h>

#include "../seeded.h"
#include "../testing.h"
#include "util/utf8.h"

static void assert_repaired(struct bytes text, const char *expected)
{
    char *exact = exact_copy(text), *repaired = utf8_repaired((struct bytes){exact, text.size});
    assert_string_equal(repaired, expected);
    free(repaired);
    free(exact);
}

static void only_invalid_bytes_are_escaped(void **state)
{
    assert_repaired(BYTES("a\n\"\\é€😀"), "a\n\"\\é€😀");
    assert_repaired(BYTES("caf\xe9 é"), "caf\\xe9 é");
    assert_repaired(BYTES("a\0z"), "a\\x00z");
    assert_repaired(BYTES("\xe2\x82"), "\\xe2\\x82");
    assert_repaired(BYTES("\xc0\xaf"), "\\xc0\\xaf");
    assert_repaired(BYTES("\xed\xa0\x80"), "\\xed\\xa0\\x80");
    assert_repaired(BYTES("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80");
}

static bool converts(iconv_t converter, char *text)
{
    char space[256], *out = space;
    size_t left = strlen(text), room = sizeof space;
    return iconv(converter, &text, &left, &out, &room) != (size_t)-1;
}

static void it_agrees_with_iconv(void **state)
{
    static const unsigned char edges[] = {'a',  0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1,
                                          0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    unsigned stream = 1;
    for (int round = 0; round < 50000; round++) {
        char text[6] = "";
        for (size_t i = 0, length = pick(&stream, sizeof text); i < length; i++)
            text[i] = (char)PICK(&stream, edges);
        char *repaired = utf8_repaired(bytes_of(text));
        assert_true(converts(converter, repaired));
        assert_int_equal(strcmp(repaired, text) == 0, converts(converter, text));
        free(repaired);
    }
    iconv_close(converter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_invalid_bytes_are_escaped),
        cmocka_unit_test(it_agrees_with_iconv),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
