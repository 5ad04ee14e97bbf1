/* Helpers that run gpuarbctl and read its JSON output. */
#pragma once

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/integration/harness.h"

/* What the last CTL() printed, on standard output and error together. */
static struct output printed;

/* Runs gpuarbctl, and fails the test unless it exits with the expected status. */
#define CTL(expected, ...)                                                                         \
    do {                                                                                           \
        RUN(&printed, build_path("bin/gpuarbctl"), __VA_ARGS__);                                   \
        if (printed.status != (expected))                                                          \
            fail_msg("gpuarbctl exited with %d:\n%s", printed.status, printed.text);               \
    } while (0)

/*
 * Returns the value at a path such as "queues.0.name" in the printed JSON. It is valid until the
 * next call.
 */
static inline const cJSON *value_at(const char *path)
{
    static cJSON *root;
    char copy[128], *rest = copy;
    const cJSON *item;

    cJSON_Delete(root);
    item = root = cJSON_Parse(strstr(printed.text, "{\n"));
    snprintf(copy, sizeof(copy), "%s", path);
    for (const char *key; (key = strsep(&rest, "."));)
        item = cJSON_IsArray(item) ? cJSON_GetArrayItem(item, (int)strtol(key, NULL, 10))
                                   : cJSON_GetObjectItemCaseSensitive(item, key);
    if (!item)
        fail_msg("there is no %s in:\n%s", path, printed.text);
    return item;
}

static inline int64_t number_at(const char *path)
{
    const cJSON *item = value_at(path);

    assert_true(cJSON_IsNumber(item));
    return (int64_t)item->valuedouble;
}

static inline const char *string_at(const char *path)
{
    const cJSON *item = value_at(path);

    assert_true(cJSON_IsString(item));
    return item->valuestring;
}

/* Returns a path in the shared daemon's folder. The result stays valid for the next three calls. */
static inline const char *scratch_path(const char *name)
{
    static char paths[4][96];
    static unsigned turn;
    char *path = paths[turn++ % ARRAY_SIZE(paths)];

    snprintf(path, sizeof(paths[0]), "%s/%s", shared_daemon.folder, name);
    return path;
}
