/* The JSON file of results, into which each run merges the rows that it measures. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memfd.h"
#include "base/output_file.h"
#include "tests/bench/bench.h"

static const char *path;
static bool is_stream; /* the path is a pipe or device, which can be written only once */
static cJSON *root;

static cJSON *empty_results(void)
{
    cJSON *results = cJSON_CreateObject(), *device = cJSON_AddObjectToObject(results, "device");

    cJSON_AddStringToObject(device, "backend", bench.device.backend);
    cJSON_AddStringToObject(device, "name", bench.device.name);
    cJSON_AddNumberToObject(device, "cus", bench.device.cus);
    cJSON_AddArrayToObject(results, "rows");
    return results;
}

static int set_aside(struct reason *why)
{
    char old[PATH_MAX];

    snprintf(old, sizeof(old), "%s.old", path);
    if (rename(path, old) < 0)
        return fail_errno(why, "cannot rename %s", path);
    fprintf(stderr, "gpuarb-bench: %s has no results of this device, and is now %s\n", path, old);
    return 0;
}

static int take_earlier_results(size_t size, struct reason *why)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), r;
    cJSON *earlier;
    void *text;

    if (fd < 0)
        return fail_errno(why, "%s", path);
    r = memfd_read(fd, size, &text, why);
    close(fd);
    if (r < 0)
        return r;
    earlier = cJSON_Parse(text);
    free(text);
    if (!cJSON_IsArray(cJSON_GetObjectItem(earlier, "rows")) ||
        !cJSON_Compare(cJSON_GetObjectItem(earlier, "device"), cJSON_GetObjectItem(root, "device"),
                       true)) {
        cJSON_Delete(earlier);
        return set_aside(why);
    }
    cJSON_Delete(root);
    root = earlier;
    return 0;
}

static int write_results(struct reason *why)
{
    char *text = cJSON_Print(root);
    struct output_file file;
    int r = text ? output_file_open(&file, path, why) : fail_no_memory(why);

    if (r == 0) {
        fprintf(file.stream, "%s\n", text);
        r = output_file_commit(&file, why);
    }
    cJSON_free(text);
    return r;
}

int results_open(const char *json_path, struct reason *why)
{
    struct stat file;
    bool exists = json_path && stat(json_path, &file) == 0;
    int r = 0;

    path = json_path;
    is_stream = exists ? !S_ISREG(file.st_mode) : path && strcmp(path, "-") == 0;
    root = empty_results();
    if (exists && !is_stream && file.st_size > 0)
        r = take_earlier_results((size_t)file.st_size, why);
    return r < 0 ? r : results_save(why);
}

cJSON *results_replace_row(const char *name)
{
    cJSON *list = cJSON_GetObjectItem(root, "rows"), *row = cJSON_CreateObject(), *earlier;

    cJSON_AddStringToObject(row, "name", name);
    cJSON_ArrayForEach (earlier, list) {
        const char *earlier_name = cJSON_GetStringValue(cJSON_GetObjectItem(earlier, "name"));

        if (earlier_name && strcmp(earlier_name, name) == 0) {
            cJSON_ReplaceItemViaPointer(list, earlier, row);
            return row;
        }
    }
    cJSON_AddItemToArray(list, row);
    return row;
}

int results_save(struct reason *why)
{
    return path && !is_stream ? write_results(why) : 0;
}

int results_close(struct reason *why)
{
    int r = is_stream ? write_results(why) : 0;

    cJSON_Delete(root);
    return r;
}
