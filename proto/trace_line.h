/*
 * A shortcut for the lines that programs write, since a recording has millions: JSON with nothing
 * but whole numbers and unescaped ASCII is parsed without allocating. json_parse() gets the rest,
 * and so every refusal is its own.
 */
#pragma once

#include <cjson/cJSON.h>

struct line_parser {
    cJSON nodes[4096];
    char text[64 << 10];
    size_t used;
    char *at;
};

/* NULL if the line is not that simple. The tree lasts until the next call. */
const cJSON *parse_simple_line(struct line_parser *parser, const char *line, size_t length);
