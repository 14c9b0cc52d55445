/* Framing, the reader, the writers and errors. */
#include "../seeded.h"
#include "../testing.h"
#include "wire/error.h"
#include "wire/writer.h"

#define SERVER_ERROR "SSCHWERWIEGEND\0VFATAL\0C57P01\0Mgone\0Wcontext\0Rdie\0\0"

static void writers_follow_the_protocol(void **state)
{
    struct buffer out = {0};
    put_empty_message(&out, 'S');
    put_ready(&out, 'T');
    put_text_message(&out, 'Q', "go");
    assert_written(&out, "S\0\0\0\4Z\0\0\0\5TQ\0\0\0\7go\0");
    put_parse_text(&out, "s", "q");
    put_parse(&out, "", BYTES("q\0\0\1\0\0\0\27"));
    assert_written(&out, "P\0\0\0\12s\0q\0\0\0P\0\0\0\15\0q\0\0\1\0\0\0\27");
    put_bind(&out, "p", "s");
    put_execute(&out, "p");
    put_target_message(&out, 'C', 'P', "p");
    assert_written(&out, "B\0\0\0\16p\0s\0\0\0\0\0\0\0E\0\0\0\12p\0\0\0\0\0C\0\0\0\7Pp\0");
    put_auth_request(&out, AUTH_REQUEST_MD5, BYTES("salt"));
    put_parameter_status(&out, "n", "v");
    assert_written(&out, "R\0\0\0\14\0\0\0\5saltS\0\0\0\10n\0v\0");
    size_t mark = message_begin(&out, 0);
    put_u32(&out, SSL_REQUEST_CODE);
    message_end(&out, mark);
    assert_written(&out, "\0\0\0\10\x04\xd2\x16\x2f");
}

static void a_mark_survives_the_buffer_moving(void **state)
{
    static const char filler[5000];
    for (size_t size = 0; size < sizeof filler; size += 97) {
        struct buffer out = {0};
        buffer_append(&out, filler, 1500);
        buffer_consume(&out, 1499);
        put_message(&out, 'd', (struct bytes){filler, size});
        assert_int_equal(load_u32(buffer_bytes(&out).data + 2), size + 4);
        buffer_free(&out);
    }
}

static void a_message_is_complete_with_its_last_byte(void **state)
{
    struct bytes input = BYTES("Q\0\0\0\7go\0S\0\0\0\4");
    for (size_t size = 0; size <= input.size; size++) {
        struct message message;
        bool found = message_peek(bytes_first(input, size), &message);
        assert_int_equal(found, size >= HEADER_SIZE);
        if (!found)
            continue;
        assert_int_equal(message.type, 'Q');
        assert_true(message_valid(&message, 8) && !message_valid(&message, 7));
        assert_int_equal(message_complete(&message), size >= 8);
        assert_bytes_equal(message_body(&message), bytes_first(BYTES("go\0"), size - HEADER_SIZE));
    }
}

static void impossible_lengths_are_invalid(void **state)
{
    static const char *const headers[] = {"Q\0\0\0\0", "Q\0\0\0\3", "Q\x80\0\0\0", "Q\xff\xff\xff\xff"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        struct message message;
        assert_true(message_peek((struct bytes){headers[i], HEADER_SIZE}, &message) &&
                    !message_valid(&message, INT32_MAX));
    }
}

struct field {
    char kind; /* byte, u16, u32, text, value or null */
    uint32_t number;
    char text[12];
    size_t end;
};

static void write_field(struct buffer *out, struct field *field, unsigned *seed)
{
    field->kind = "bsitvn"[pick(seed, 6)];
    pick_bytes(seed, &field->number, sizeof field->number);
    pick_text(seed, field->text, pick(seed, sizeof field->text));
    if (field->kind == 'b')
        put_byte(out, (char)field->number);
    else if (field->kind == 's')
        put_u16(out, (uint16_t)field->number);
    else if (field->kind == 'i')
        put_u32(out, field->number);
    else if (field->kind == 't')
        put_cstring(out, field->text);
    else
        put_value(out, field->kind == 'v' ? bytes_of(field->text) : (struct bytes){0});
    field->end = buffer_size(out);
}

static void expect_field(struct reader *reader, const struct field *field, bool whole)
{
    uint32_t number = whole ? field->number : 0;
    const char *text = whole ? field->text : "";
    if (field->kind == 'b')
        assert_int_equal((uint8_t)reader_byte(reader), (uint8_t)number);
    else if (field->kind == 's')
        assert_int_equal(reader_u16(reader), (uint16_t)number);
    else if (field->kind == 'i')
        assert_int_equal(reader_u32(reader), number);
    else if (field->kind == 't')
        assert_string_equal(reader_cstring(reader), text);
    else if (field->kind == 'v')
        assert_bytes_equal(reader_value(reader), bytes_of(text));
    else
        assert_int_equal(reader_value(reader).data == NULL, whole);
    assert_int_equal(reader->failed, !whole);
}

static void fields_round_trip_and_every_truncation_fails(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        struct field fields[8];
        struct buffer out = {0};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            write_field(&out, &fields[i], &seed);
        size_t whole = buffer_size(&out);
        put_byte(&out, 0);
        for (size_t size = 0; size <= whole + 1; size++) {
            char *data = exact_copy(bytes_first(buffer_bytes(&out), size));
            struct reader reader = reader_over((struct bytes){data, size});
            for (size_t i = 0; i < COUNT_OF(fields); i++)
                expect_field(&reader, &fields[i], fields[i].end <= size);
            assert_int_equal(reader_finished(&reader), size == whole);
            free(data);
        }
        buffer_free(&out);
    }
}

static void a_row_must_be_exact(void **state)
{
    struct bytes row = BYTES("\0\3\0\0\0\2hi\xff\xff\xff\xff\0\0\0\0"), columns[3] = {0};
    assert_int_equal(read_row(row, columns, 3), 3);
    assert_bytes_equal(columns[0], BYTES("hi"));
    assert_null(columns[1].data);
    assert_true(columns[2].data != NULL && columns[2].size == 0);
    assert_int_equal(read_row(row, columns, 2), 0);
    for (size_t size = 0; size < row.size; size++)
        assert_int_equal(read_row(bytes_first(row, size), columns, 3), 0);
    assert_int_equal(read_row(BYTES("\0\1\0\0\0\1xy"), columns, 3), 0);
    assert_int_equal(read_row(BYTES("\0\1\xff\xff\xff\xfe"), columns, 3), 0);
}

static void own_errors_have_the_fields_given(void **state)
{
    struct buffer out = {0};
    put_error(&out, "NOTICE", &(struct error){.code = "00000", .message = "m"});
    assert_written(&out, "N\0\0\0\37SNOTICE\0VNOTICE\0C00000\0Mm\0\0");
    put_error(&out, "FATAL", &(struct error){"53300", "m", "d", "h", "r"});
    assert_written(&out, "E\0\0\0\46SFATAL\0VFATAL\0C53300\0Mm\0Dd\0Hh\0Rr\0\0");
}

static void server_errors_pass_on_whole(void **state)
{
    struct error error = error_parse(BYTES(SERVER_ERROR));
    assert_true(error_is(&error, SQLSTATE_ADMIN_SHUTDOWN) && !error_is(&error, SQLSTATE_QUERY_CANCELED));
    assert_string_equal(error.message, "gone");
    assert_string_equal(error.routine, "die");
    assert_null(error_field(error.body, 'H'));

    struct buffer out = {0};
    put_error(&out, "ERROR", &error);
    assert_written(&out, "E\0\0\0\56SERROR\0VERROR\0C57P01\0Mgone\0Wcontext\0Rdie\0\0");
    put_error_with_field(&out, BYTES("C42601\0P17\0Mm\0\0"), 'P', "3");
    assert_written(&out, "E\0\0\0\22C42601\0P3\0Mm\0\0");
}

static void the_untranslated_severity_says_what_ends_a_session(void **state)
{
    struct error fatal = error_parse(BYTES(SERVER_ERROR));
    struct error panic = error_parse(BYTES("VPANIC\0CXX000\0Mm\0\0"));
    struct error plain = error_parse(BYTES("SFATAL\0VERROR\0CXX000\0MFATAL\0\0"));
    assert_true(error_ends_session(&fatal));
    assert_true(error_ends_session(&panic));
    assert_false(error_ends_session(&plain));
}

static void a_copy_outlives_its_original(void **state)
{
    char message[] = "first";
    struct error *copy = error_copy(&(struct error){.code = "08006", .message = message, .hint = "h"});
    message[0] = 'X';
    assert_string_equal(copy->code, "08006");
    assert_string_equal(copy->message, "first");
    assert_string_equal(error_field(copy->body, 'H'), "h");
    free(copy);
}

static void a_truncated_error_is_passed_on_well_formed(void **state)
{
    for (size_t size = 0; size < sizeof SERVER_ERROR; size++) {
        char *data = exact_copy((struct bytes){SERVER_ERROR, size});
        struct error error = error_parse((struct bytes){data, size});
        assert_true(error_is(&error, SQLSTATE_ADMIN_SHUTDOWN) ||
                    error_is(&error, SQLSTATE_PROTOCOL_VIOLATION));
        struct buffer out = {0};
        put_error(&out, "FATAL", &error);
        struct bytes body = bytes_after(buffer_bytes(&out), HEADER_SIZE);
        struct reader reader = reader_over(body);
        while (reader_byte(&reader) != '\0')
            reader_cstring(&reader);
        assert_true(reader_finished(&reader));
        assert_non_null(error_field(body, 'M'));
        buffer_free(&out);
        free(data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writers_follow_the_protocol),
        cmocka_unit_test(a_mark_survives_the_buffer_moving),
        cmocka_unit_test(a_message_is_complete_with_its_last_byte),
        cmocka_unit_test(impossible_lengths_are_invalid),
        cmocka_unit_test(fields_round_trip_and_every_truncation_fails),
        cmocka_unit_test(a_row_must_be_exact),
        cmocka_unit_test(own_errors_have_the_fields_given),
        cmocka_unit_test(server_errors_pass_on_whole),
        cmocka_unit_test(the_untranslated_severity_says_what_ends_a_session),
        cmocka_unit_test(a_copy_outlives_its_original),
        cmocka_unit_test(a_truncated_error_is_passed_on_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
