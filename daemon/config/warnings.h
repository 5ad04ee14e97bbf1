/* Finds values in a valid configuration that its author is unlikely to have meant. */
#pragma once

#include "base/json.h"

enum {
    CONFIG_WARNINGS_MAX = 16,
};

struct config_warnings {
    size_t count;
    struct reason list[CONFIG_WARNINGS_MAX];
};

/* The tree was parsed from the text, and has been read without an error. */
void config_warnings_find(struct config_warnings *warnings, const cJSON *tree, const char *path,
                          const char *text, size_t size);
void config_warnings_log(const struct config_warnings *warnings);
