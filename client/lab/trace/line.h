/*
 * A fast path for the trace lines that programs write, of which a recording has millions. cJSON
 * allocates every node and converts every number with strtod(), which would dominate the load time.
 * This parser allocates nothing, but knows only whole numbers, true and unescaped ASCII. Any other
 * line goes to json_parse(), so every error message comes from there.
 */
#pragma once

#include <cjson/cJSON.h>

struct line_parser {
    cJSON nodes[4096];
    char text[64 << 10];
    size_t used;
    char *at;
};

/* Returns NULL if the line needs json_parse(). The tree is valid until the next call. */
const cJSON *trace_parse_simple_line(struct line_parser *parser, const char *line, size_t length);
