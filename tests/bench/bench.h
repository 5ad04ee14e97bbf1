/*
 * A row of the benchmark compares trials. A trial measures one party, perhaps beside a neighbour,
 * each in a process of its own that has a time limit and takes its GPU context with it when it
 * ends.
 */
#pragma once

#include <gpuarb.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/clock.h"
#include "tests/bench/native.h"

/* main.c: what the whole run shares. */

struct bench {
    struct gpuarb_device device;
    const struct native *native; /* NULL where the back end has no baselines */
    char module[PATH_MAX];       /* workloads.c, built for the device */
    char socket[PATH_MAX];
    pid_t daemon; /* 0: none, so baselines only */
    int64_t deadline_ns;
    unsigned samples;
    unsigned neighbour_kernels; /* in each of a hosted neighbour's jobs */
    bool breakdown;
};

extern struct bench bench;

/* daemon.c: a private gpuarbd. Starting it fills in bench.device. */

int daemon_start(const char *program, const char *backend, struct reason *why);
void daemon_stop(void);

/* Parties, and the routes by which their jobs reach the device. */

enum phase {
    PHASE_TO_RELEASE, /* from the client's call */
    PHASE_TO_GRANT,
    PHASE_TO_START,
    PHASE_TO_END,
    PHASE_TO_SEEN,
    PHASES,
};

struct sample {
    int64_t total_ns;
    int64_t phase_ns[PHASES]; /* hosted jobs only */
};

/* In memory that a trial's processes share. */
struct progress {
    atomic_ullong kernels; /* finished */
    atomic_bool stop;
};

struct party {
    const struct route *route;
    struct launch launch;
    unsigned launches; /* in one job */
    unsigned depth;    /* jobs in flight when pipelined; natively, 0 leaves it to the driver */
    struct gpuarb_contract contract; /* natively, only whether its priority is above 0 counts */
};

struct route {
    bool hosted;
    int (*open)(const struct party *party, struct reason *why);

    /* Runs one job and waits for it. */
    int (*run)(struct sample *sample, struct reason *why);

    /* Runs this many jobs, or until told to stop, and waits for the last. */
    int (*pipeline)(uint64_t jobs, struct progress *progress, struct reason *why);
};

extern const struct route native_route, prepared_route, socket_route;

/* trial.c */

struct percentiles {
    double p50_us, p99_us;
};

/* Plain data. A figure that the method does not give, or that a failure lost, is 0. */
struct result {
    unsigned samples;
    struct percentiles latency;
    struct percentiles phases[PHASES];
    double slowest_phase_us[PHASES]; /* the mean over the slowest 2% of the jobs */
    double kernels_per_s;
    double neighbour_kernels_per_s;
    double resident_mib, cpu_percent;
};

struct trial {
    /* Runs in the subject's process. */
    int (*method)(const struct trial *trial, const struct progress *neighbour,
                  struct result *result, struct reason *why);
    unsigned jobs;
    struct party subject;
    struct party neighbour; /* absent without a route */
};

/* Reports the result or the failure under this name. A trial that cannot run here gives zeros. */
struct result trial_run(const char *name, const struct trial *trial);

/* methods.c */

int measure_back_to_back(const struct trial *trial, const struct progress *neighbour,
                         struct result *result, struct reason *why);

/* Jobs arrive 4 to 6 ms apart, in the same sequence every time. */
int measure_arrivals(const struct trial *trial, const struct progress *neighbour,
                     struct result *result, struct reason *why);
int measure_rate(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why);

/* gpuarbd's own, with trial->jobs idle clients that have each run one job. */
int measure_footprint(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why);

/* rows.c */

struct row {
    const char *name;
    void (*measure)(void);
};

extern const struct row rows[]; /* ends with a zeroed one */

/* report.c: the table, printed as it grows, and the same as JSON. */

/* On the ratio to the baseline, or on the value itself where absolute. */
struct goal {
    double at_most, at_least; /* one of them, or neither */
    bool absolute;
    bool advisory; /* judged, but another line of the row is the one that counts */
};

struct figure {
    const char *name, *variant, *unit;
    double value, baseline; /* NAN where not measured */
    struct goal goal;
};

void report_begin(void);
void report_row(const char *name);
void report_trial(const char *name, const struct result *result);
void report_failure(const char *name, const struct reason *why);
void report_figure(struct figure figure);

/* Writes the JSON, unless path is NULL. Fails if that does, or if any trial did. */
int report_end(const char *path, struct reason *why);
