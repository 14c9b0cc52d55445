/* Turning a file into one YAML document, within limits. */
#pragma once

#include <yaml.h>

#include "report.h"

#define MAX_YAML_DEPTH 16
#define MAX_YAML_VALUES 2000000

/* Reads `source.file`. Returns false, having reported why, if there is no document to close. */
bool document_open(yaml_document_t *document, struct place source);
/* Wipes the values. */
void document_close(yaml_document_t *document);
/* Whether the node is nothing, `~` or `null`. */
bool node_is_null(const yaml_node_t *node);
struct place place_of_mark(struct place source, yaml_mark_t mark);
