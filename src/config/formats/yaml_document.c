#include "yaml_document.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "util/utf8.h"

#define MAX_ANCHORS 1000

struct tally {
    size_t depth;
    size_t anchors;
    size_t values;
};

struct place place_of_mark(struct place source, yaml_mark_t mark)
{
    source.line = mark.line + 1;
    return source;
}

bool node_is_null(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (node->data.scalar.length == 0 || is_one_of((const char *)node->data.scalar.value, "~ null"));
}

static void start_parser(yaml_parser_t *parser, const struct text_file *file)
{
    if (!yaml_parser_initialize(parser))
        abort();
    yaml_parser_set_input_string(parser, (const unsigned char *)file->data, file->size);
}

static void end_parser(yaml_parser_t *parser)
{
    explicit_bzero(parser->raw_buffer.start, (size_t)(parser->raw_buffer.end - parser->raw_buffer.start));
    explicit_bzero(parser->buffer.start, (size_t)(parser->buffer.end - parser->buffer.start));
    yaml_parser_delete(parser);
}

static const char *hint_for(const yaml_parser_t *parser, const char *problem)
{
    if (parser->context != NULL && strstr(parser->context, "alias") != NULL)
        return "; write \"*\" in quotes";
    if (strstr(problem, "cannot start any token") != NULL)
        return "; indent with spaces, not tabs, and quote a value that starts with @, % or `";
    if (strstr(problem, "expected ':'") != NULL || strstr(problem, "mapping values are not") != NULL)
        return "; check that this line and the one before are indented alike and read \"name: value\", with "
               "a blank "
               "after the colon";
    return "";
}

/* libyaml's texts are fixed ones, which quote nothing from the file. */
static void report_syntax(const yaml_parser_t *parser, const struct text_file *file)
{
    const char *problem = parser->problem != NULL ? parser->problem : "out of memory";
    struct place place = place_of_mark(file->place, parser->problem_mark);
    if (parser->error == YAML_READER_ERROR) {
        place.line = 1;
        for (size_t i = 0; i < parser->problem_offset && i < file->size; i++)
            place.line += file->data[i] == '\n';
        report_error(place, "%s; save the file as UTF-8 text", problem);
    } else if (parser->context == NULL) {
        report_error(place, "invalid YAML: %s%s", problem, hint_for(parser, problem));
    } else {
        report_error(place, "invalid YAML: %s (%s, from line %zu)%s", problem, parser->context,
                     parser->context_mark.line + 1, hint_for(parser, problem));
    }
}

static void count_token(struct tally *tally, yaml_token_t *token)
{
    switch (token->type) {
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
        tally->depth++;
        break;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
        tally->depth -= tally->depth > 0;
        break;
    case YAML_ANCHOR_TOKEN:
    case YAML_TAG_DIRECTIVE_TOKEN:
        tally->anchors++;
        break;
    case YAML_SCALAR_TOKEN:
        explicit_bzero(token->data.scalar.value, token->data.scalar.length);
        break;
    case YAML_KEY_TOKEN:
    case YAML_BLOCK_ENTRY_TOKEN:
    case YAML_FLOW_ENTRY_TOKEN:
        tally->values++;
        break;
    default:
        break;
    }
}

static bool accept_token(const struct tally *tally, const yaml_token_t *token, struct place place)
{
    /* libyaml would drop the tag, and with it the start of a password such as !abc. */
    if (token->type == YAML_TAG_TOKEN && strcmp((const char *)token->data.tag.handle, "!!") != 0)
        report_error(place, "a value that starts with ! goes in quotes");
    else if (tally->depth > MAX_YAML_DEPTH)
        report_error(place, "nesting is deeper than the limit of %d", MAX_YAML_DEPTH);
    else if (tally->anchors > MAX_ANCHORS)
        report_error(place, "more anchors than the limit of %d", MAX_ANCHORS);
    else if (tally->values > MAX_YAML_VALUES)
        report_error(place, "more values than the limit of %d", MAX_YAML_VALUES);
    else
        return true;
    return false;
}

/* libyaml's loader has no limits of its own, and takes quadratic time in nesting and in anchors. */
static bool within_limits(const struct text_file *file)
{
    yaml_parser_t parser;
    start_parser(&parser, file);
    struct tally tally = {0};
    bool accepted = true;
    for (bool ended = false; accepted && !ended;) {
        yaml_token_t token;
        if (!yaml_parser_scan(&parser, &token)) {
            report_syntax(&parser, file);
            accepted = false;
            break;
        }
        count_token(&tally, &token);
        accepted = accept_token(&tally, &token, place_of_mark(file->place, token.start_mark));
        ended = token.type == YAML_STREAM_END_TOKEN;
        yaml_token_delete(&token);
    }
    end_parser(&parser);
    return accepted;
}

/* A closing `---` with nothing after it is harmless. */
static void refuse_second_document(yaml_parser_t *parser, const struct text_file *file)
{
    for (bool more = true; more;) {
        yaml_document_t next;
        if (!yaml_parser_load(parser, &next)) {
            report_syntax(parser, file);
            return;
        }
        const yaml_node_t *root = yaml_document_get_root_node(&next);
        more = root != NULL && node_is_null(root);
        if (root != NULL && !more)
            report_error(place_of_mark(file->place, next.start_mark),
                         "a second YAML document starts here; only one is allowed");
        document_close(&next);
    }
}

static bool load(yaml_document_t *document, const struct text_file *file)
{
    yaml_parser_t parser;
    start_parser(&parser, file);
    bool loaded = yaml_parser_load(&parser, document);
    if (loaded)
        refuse_second_document(&parser, file);
    else
        report_syntax(&parser, file);
    end_parser(&parser);
    return loaded;
}

static bool is_utf8(struct bytes text)
{
    for (size_t size; text.size > 0 && (size = utf8_character_size(text)) > 0;)
        text = bytes_after(text, size);
    return text.size == 0;
}

bool document_open(yaml_document_t *document, struct place source)
{
    struct text_file file;
    const char *problem = text_file_read(&file, source.file, source.diagnostics);
    if (problem != NULL) {
        report_error(source, "cannot read the file: %s", problem);
        return false;
    }
    bool opened = within_limits(&file) && load(document, &file);
    /* Going through the lines warns of what only looks right. Any other encoding is libyaml's to judge. */
    bool is_text = is_utf8((struct bytes){file.data, file.size});
    while (is_text && text_file_next_line(&file) != NULL)
        ;
    text_file_free(&file);
    return opened;
}

void document_close(yaml_document_t *document)
{
    for (yaml_node_t *node = document->nodes.start; node < document->nodes.top; node++) {
        if (node->type == YAML_SCALAR_NODE)
            explicit_bzero(node->data.scalar.value, node->data.scalar.length);
    }
    yaml_document_delete(document);
}
