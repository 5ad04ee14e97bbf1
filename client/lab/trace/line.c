#include "client/lab/trace/line.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum {
    DEPTH_MAX = 4,
    DIGITS_MAX = 15, /* so that a double holds the number exactly */
};

static bool take(struct line_parser *parser, char wanted)
{
    parser->at += *parser->at == ' ';
    if (*parser->at != wanted)
        return false;
    parser->at++;
    return true;
}

/* Starts just past the opening quote, and terminates the string in place. */
static char *take_string(struct line_parser *parser)
{
    char *start = parser->at, *end = start;

    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (*end != '"')
        return NULL;
    *end = '\0';
    parser->at = end + 1;
    return start;
}

static bool take_number(struct line_parser *parser, cJSON *node)
{
    bool negative = take(parser, '-');
    char *start = parser->at, *end = start;
    int64_t value = 0;

    while (*end >= '0' && *end <= '9' && end - start < DIGITS_MAX)
        value = 10 * value + (*end++ - '0');
    node->type = cJSON_Number;
    node->valuedouble = (double)(negative ? -value : value);
    parser->at = end;
    return end > start && (*start != '0' || end == start + 1);
}

static bool take_true(struct line_parser *parser, cJSON *node)
{
    if (strncmp(parser->at, "true", 4) != 0)
        return false;
    node->type = cJSON_True;
    parser->at += 4;
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than DEPTH_MAX. */
static cJSON *take_value(struct line_parser *parser, int depth);

static bool take_members(struct line_parser *parser, cJSON *parent, int type, int depth)
{
    cJSON **link = &parent->child;

    parent->type = type;
    do {
        char *key = type == cJSON_Object && take(parser, '"') ? take_string(parser) : NULL;

        if (type == cJSON_Object && !(key && take(parser, ':')))
            return false;
        *link = take_value(parser, depth + 1);
        if (!*link)
            return false;
        (*link)->string = key;
        link = &(*link)->next;
    } while (take(parser, ','));
    return take(parser, type == cJSON_Object ? '}' : ']');
}

static cJSON *take_value(struct line_parser *parser, int depth)
{
    cJSON *node;
    bool taken;

    if (depth > DEPTH_MAX || parser->used == ARRAY_SIZE(parser->nodes))
        return NULL;
    node = &parser->nodes[parser->used++];
    *node = (cJSON){ .type = cJSON_String };
    if (take(parser, '"'))
        taken = (node->valuestring = take_string(parser)) != NULL;
    else if (take(parser, '{'))
        taken = take_members(parser, node, cJSON_Object, depth);
    else if (take(parser, '['))
        taken = take_members(parser, node, cJSON_Array, depth);
    else
        taken = *parser->at == 't' ? take_true(parser, node) : take_number(parser, node);
    return taken ? node : NULL;
}
/* NOLINTEND(misc-no-recursion) */

const cJSON *trace_parse_simple_line(struct line_parser *parser, const char *line, size_t length)
{
    const cJSON *root;

    if (length >= sizeof(parser->text))
        return NULL;
    parser->at = memcpy(parser->text, line, length);
    parser->text[length] = '\0';
    parser->used = 0;
    root = take_value(parser, 0);
    return parser->at == parser->text + length ? root : NULL;
}
