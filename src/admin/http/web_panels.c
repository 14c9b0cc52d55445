/* Each panel is a topic of the console's SHOW, read back from the rows that it would send. */
#include "web_panels.h"

#include "show/show.h"
#include "wire/reader.h"

enum {
    MAX_ROWS = 100
};

/* In the order of the page. A topic must not show secrets or literals. */
static const struct panel {
    const char *topic;
    const char *title;
    const char *if_empty; /* NULL hides the panel then */
} panels[] = {
    {"ADVICE", "Advice", "There is nothing to judge yet."},
    {"LEAKS", "Leaks"},
    {"HOSTS", "Hosts"},
    {"STATEMENTS", "Top statements", "No statement has run yet."},
    {"HOLDERS", "Who holds connections now", "Nobody holds a server connection."},
    {"RULES", "Rules"},
    {"CACHE", "Result cache"},
};

static json_t *columns_json(const char *columns)
{
    json_t *array = json_array();
    for (struct column column; next_column(&columns, &column);) {
        json_array_append_new(array, json_pack("{s:o, s:b}", "name", json_text(column.name), "is_number",
                                               strchr("iqn", column.kind) != NULL));
    }
    return array;
}

static json_t *row_json(struct bytes body)
{
    struct bytes cells[MAX_COLUMNS];
    json_t *array = json_array();
    for (size_t i = 0, count = read_row(body, cells, MAX_COLUMNS); i < count; i++)
        json_array_append_new(array, cells[i].data ? json_text(cells[i]) : json_null());
    return array;
}

static json_t *panel_json(const struct panel *panel)
{
    const struct topic *topic = topic_named(panel->topic);
    struct buffer written = {0};
    struct table table = table_for(&written, topic->columns, 0);
    topic->write(&table);

    json_t *rows = json_array();
    int count = 0;
    struct message row;
    for (struct bytes rest = buffer_bytes(&written); message_peek(rest, &row);
         rest = bytes_after(rest, row.size)) {
        if (++count <= MAX_ROWS)
            json_array_append_new(rows, row_json(message_body(&row)));
    }
    buffer_free(&written);
    return json_pack("{s:s, s:s, s:s?, s:o, s:o, s:i}", "topic", panel->topic, "title", panel->title,
                     "if_empty", panel->if_empty, "columns", columns_json(topic->columns), "rows", rows,
                     "row_count", count);
}

void panels_write_json(struct buffer *out)
{
    json_t *array = json_array();
    for (size_t i = 0; i < COUNT_OF(panels); i++)
        json_array_append_new(array, panel_json(&panels[i]));
    json_write(out, array);
}
