/* The built-in workloads, which replace the HIP Plugin Framework's stock plugins. */
#pragma once

#include "base/json.h"
#include "client/lab/scenario/script.h"

enum {
    SETTINGS_MAX = 3,
    BLOCK_THREADS_MAX = 1024,
};

/* What an entry asks of its plugin. */
struct work {
    const struct workload *workload; /* NULL for a user's plugin */
    int64_t threads[3];
    int64_t blocks[3];
    const cJSON *info;            /* or NULL */
    int64_t values[SETTINGS_MAX]; /* the values of the workload's settings */
};

/* A key of additional_info. */
struct setting {
    const char *key;
    enum {
        SETTING_SIZE,  /* 1 or more; --fit may lower it */
        SETTING_COUNT, /* 0 or more; --fit may lower it */
        SETTING_FLAG,
    } kind;
    int64_t default_value; /* the default; a number without a default is required */
    int64_t max;           /* 0: INT_MAX */
};

struct workload {
    const char *library; /* the stock plugin's file name, less ".so" */
    const char *title;   /* the plugin_name in the log */
    enum {
        SHAPE_FIXED, /* ignores thread_count and block_count */
        SHAPE_ROW,   /* takes a one-dimensional thread_count */
        SHAPE_TILE,  /* takes a thread_count of up to two dimensions */
        SHAPE_GRID,  /* takes a one-dimensional thread_count and block_count */
    } shape;
    struct setting settings[SETTINGS_MAX];

    /* Optional: reads an additional_info that is not simply an object of the settings. */
    int (*read)(struct work *work, struct reason *why);

    /* Optional: estimates the time of one iteration on one CPU core. */
    double (*cost_ns)(const struct work *work);

    void (*plan)(struct script *script, const struct work *work);
};

/* Finds the workload that a file name stands for, if any, and checks the work against it. */
int work_read(struct work *work, const char *filename, struct reason *why);

/*
 * Helpers for a workload's read(). The first reads an object of the settings, and the second reads
 * a bare number as the first setting.
 */
int work_read_settings(struct work *work, struct reason *why);
int work_read_number(struct work *work, struct reason *why);

static inline uint64_t work_threads(const struct work *work)
{
    return (uint64_t)work->blocks[0] * (uint64_t)work->threads[0];
}

/* A launch of the entry's block_count and thread_count. */
#define WORK_GRID(work) .blocks = (uint64_t)(work)->blocks[0], .threads = { (work)->threads[0] }

extern const struct workload timer_spin_workload, counter_spin_workload, mandelbrot_workload,
    huge_kernels_workload, matrix_multiply_workload, stream_actions_workload, vector_add_workload,
    memory_copy_workload, random_walk_workload, dummy_streams_workload, dummy_lock_gpu_workload,
    backprop_workload, gaussian_workload, dwt2d_workload, particle_filter_workload;
