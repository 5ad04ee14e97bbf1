#include "client/lab/scenario/workload.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "client/ctl/command.h"
#include "client/lab/scenario/fields.h"

static const struct workload *const workloads[] = {
    &timer_spin_workload,    &counter_spin_workload,    &mandelbrot_workload,
    &huge_kernels_workload,  &matrix_multiply_workload, &stream_actions_workload,
    &vector_add_workload,    &memory_copy_workload,     &random_walk_workload,
    &dummy_streams_workload, &dummy_lock_gpu_workload,  &backprop_workload,
    &gaussian_workload,      &dwt2d_workload,           &particle_filter_workload,
};

static bool is_library(const char *file, const char *library)
{
    size_t length = strlen(library);

    return strncmp(file, library, length) == 0 &&
           (!file[length] || strcmp(file + length, ".so") == 0);
}

static const struct workload *find_workload(const char *file)
{
    for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
        if (is_library(file, workloads[i]->library))
            return workloads[i];
    return is_library(file, "particlefilter") ? &particle_filter_workload : NULL;
}

/*
 * The framework builds its stock plugins into ./bin. An existing file with a stock name in any
 * other folder is the user's own plugin.
 */
static const struct workload *choose_workload(const char *path)
{
    const struct workload *workload = find_workload(basename(path));

    if (!workload || access(path, F_OK) < 0)
        return workload;
    if (strncmp(path, "./bin/", strlen("./bin/")) != 0)
        return NULL;
    notice("the built-in %s runs in place of %s; to load that file, write %s", workload->library,
           path, path + strlen("./"));
    return workload;
}

/* Catches a mistyped path before any log is overwritten. dlopen() finds the other errors later. */
static int check_plugin_path(const char *path, struct reason *why)
{
    char stem[64];
    struct guess guess = { .word = stem };

    if (!*path)
        return fail(why, -EINVAL, "\"filename\" is empty");
    if (!strchr(path, '/') || access(path, F_OK) == 0)
        return 0;
    snprintf(stem, sizeof(stem), "%.*s", (int)strcspn(basename(path), "."), basename(path));
    for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
        guess_consider(&guess, workloads[i]->library);
    if (!guess.best)
        return 0;
    return fail(why, -ENOENT, "\"filename\": there is no %s: did you mean \"./bin/%s.so\"?",
                text_quote(path).text, guess.best);
}

static struct json_field field_for(const struct setting *setting, int64_t *value)
{
    return (struct json_field){
        .key = setting->key,
        .type = JSON_INTEGER,
        .value = value,
        .min = setting->kind == SETTING_SIZE,
        .max = setting->max ? setting->max : INT32_MAX,
        .required = !setting->default_value,
    };
}

int work_read_settings(struct work *work, struct reason *why)
{
    const struct setting *settings = work->workload->settings;
    int r = 0;

    for (size_t i = 0; r == 0 && i < SETTINGS_MAX && settings[i].key; i++) {
        struct json_field field = field_for(&settings[i], &work->values[i]);
        bool flag = false;

        work->values[i] = settings[i].default_value;
        if (settings[i].kind == SETTING_FLAG)
            field = (struct json_field){ settings[i].key, JSON_BOOL, .value = &flag };
        r = fields_read_info(work->info, &field, 1, why);
        if (flag)
            work->values[i] = 1;
    }
    return r < 0 ? fail_in(why, r, "\"additional_info\"") : 0;
}

int work_read_number(struct work *work, struct reason *why)
{
    const struct json_field field = field_for(work->workload->settings, work->values);

    if (!work->info)
        return fail(why, -EINVAL, "\"additional_info\" is missing: %s takes a number",
                    work->workload->library);
    return field_read(work->info, &field, why);
}

static int check_shape(const struct work *work, struct reason *why)
{
    const struct workload *workload = work->workload;
    const int64_t *threads = work->threads, *blocks = work->blocks;

    if (workload->shape == SHAPE_FIXED)
        return 0;
    if (workload->shape != SHAPE_TILE && threads[1] * threads[2] > 1)
        return fail(why, -EINVAL, "\"thread_count\": %s takes one dimension", workload->library);
    if (workload->shape == SHAPE_GRID && blocks[1] * blocks[2] > 1)
        return fail(why, -EINVAL, "\"block_count\": %s takes one dimension", workload->library);
    if (threads[0] * threads[1] > BLOCK_THREADS_MAX)
        return fail(why, -ERANGE, "\"thread_count\": a block has at most %d threads, not %jd",
                    BLOCK_THREADS_MAX, (intmax_t)(threads[0] * threads[1]));
    return 0;
}

int work_read(struct work *work, const char *filename, struct reason *why)
{
    int r;

    work->workload = choose_workload(filename);
    if (!work->workload)
        return check_plugin_path(filename, why);
    r = check_shape(work, why);
    if (r < 0)
        return r;
    return work->workload->read ? work->workload->read(work, why) : work_read_settings(work, why);
}
