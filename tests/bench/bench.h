/*
 * A row of the benchmark compares trials. A trial measures one party, perhaps beside a neighbour,
 * each in a process of its own that is killed if it stalls and takes its GPU context with it when
 * it ends.
 */
#pragma once

#include <cjson/cJSON.h>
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
    char *build;                 /* the folder that this program was built in */
    void *image;                 /* workloads.c, built for the device; a NUL follows it */
    size_t image_bytes;
    char socket[PATH_MAX];
    pid_t daemon; /* 0: none, so baselines only */
    int64_t deadline_ns;
    const char *row; /* the name of the row that is being measured */
    unsigned samples, torch_samples;
    unsigned peer_samples;      /* 0: time-slicing and MPS are left out */
    unsigned neighbour_kernels; /* in each of a hosted neighbour's jobs */
    bool breakdown, no_preemption;
};

extern struct bench bench;

/* daemon.c: a private gpuarbd. Starting it fills in bench.device. */

/* Its rules give each of these users the weight in its name. They need no accounts. */
enum {
    UID_OF_WEIGHT_75 = 61075,
    UID_OF_WEIGHT_25 = 61025,
};

int daemon_start(const char *program, const char *backend, struct reason *why);
void daemon_stop(void);

/* Turns its flight recorder off, or on again. */
int daemon_set_recorder(bool on, struct reason *why);

int64_t daemon_cpu_ns(bool with_workers);

struct footprint {
    double resident_kib, descriptors;
};

struct footprint daemon_footprint(bool with_workers);

/* tool.c */

enum {
    EXIT_NOT_FOUND = 127,
};

/* Waits for the command, and parses its output unless printed is NULL. -ENOENT if it is absent. */
int tool_run(const char *const *command, cJSON **printed, struct reason *why);

/* The same, for text, which the caller frees. */
int tool_read(const char *const *command, char **printed, struct reason *why);

/* helper.c: a program that runs beside the benchmark, and gets SIGTERM if the benchmark dies. */

struct helper {
    const char *name;
    pid_t pid;  /* 0 unless it is running */
    int socket; /* its standard input, on which it also answers */
};

int helper_start(struct helper *helper, const char *const *command, struct reason *why);
int helper_send(const struct helper *helper, const char *line, struct reason *why);

/* Waits for a line until the run's time is up, and drops the newline. */
int helper_receive(const struct helper *helper, char *line, size_t size, struct reason *why);

/* Ends its input, and kills it if it has not exited in time. -ENOENT if it was not installed. */
int helper_stop(struct helper *helper, int64_t timeout_ns);

/* pytorch.c: ends the processes that the PyTorch rows share. */

void pytorch_stop(void);

/* mps.c */

/* Returns the folder of its pipes, or NULL where there is no MPS. Stop it after each trial. */
const char *mps_start(void);
void mps_join(bool urgent); /* this process, before it loads the driver */
bool mps_has_served(void);  /* reports a failure if not */
void mps_stop(void);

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
    atomic_ullong kernels; /* finished; an upload counts as one */
    atomic_ullong allocations;
    atomic_bool stop;
};

struct party {
    const struct route *route;
    struct launch launch;
    unsigned launches; /* in one job */
    unsigned depth;    /* jobs in flight when pipelined; natively, 0 leaves it to the driver */
    struct gpuarb_contract contract; /* natively, only whether its priority is above 0 counts */
    struct cu_set native_cus;        /* empty for all */
    bool under_mps;
    uint64_t churn_bytes; /* allocated and freed without pause while it is pipelined; hosted only */
    uid_t uid;            /* 0: the benchmark's own */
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

/* Those of the hosted queue that this process opened last. */
struct cu_set granted_cus(void);

/* trial.c */

struct percentiles {
    double p50_us, p99_us;
};

/* Plain data. A figure that the method does not give, or that a failure lost, is 0. */
struct result {
    unsigned samples;
    struct percentiles latency;
    struct percentiles to_end; /* from the call to the end on the device, as a replay counts */
    struct percentiles phases[PHASES];
    double slowest_phase_us[PHASES]; /* the mean over the slowest 2% of the jobs */
    double kernels_per_s;
    double neighbour_kernels_per_s;
    double neighbour_allocations_per_s;
    double resident_mib, cpu_percent;
    double seconds;
    double queue_p50_us[2]; /* of a trace's first queues */
    double figures[4];      /* as the method and its row agree */
    struct cu_set cus;
};

struct trial {
    /* Runs in the subject's process. */
    int (*method)(const struct trial *trial, const struct progress *neighbour,
                  struct result *result, struct reason *why);
    unsigned jobs;
    int64_t warm_up_ns; /* before a latency is measured; 0 for the usual */
    struct party subject;
    struct party neighbour; /* absent without a route */
    const char *trace;      /* a path, for the methods that replay */
};

/* Reports the result or the failure under this name. A trial that cannot run here gives zeros. */
struct result trial_run(const char *name, const struct trial *trial);

/* The same, but a name that has been run before gives its first result again. */
struct result trial_share(const char *name, const struct trial *trial);

/* A method calls this as it gets on. So a slow device may take its time, and a hang is cut short.
 */
void trial_heartbeat(void);

/* methods.c */

int measure_back_to_back(const struct trial *trial, const struct progress *neighbour,
                         struct result *result, struct reason *why);

/* Exactly a period apart if there is one; otherwise 4 to 6 ms, in the same sequence every time. */
struct arrivals {
    int64_t period_ns;
    int64_t last_ns;
    unsigned short seed[3];
};

struct arrivals arrivals_from(int64_t start_ns, int64_t period_ns);
int64_t arrivals_next(struct arrivals *arrivals);

/* Jobs arrive as above, by the period in the subject's contract. */
int measure_arrivals(const struct trial *trial, const struct progress *neighbour,
                     struct result *result, struct reason *why);
int measure_rate(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why);

/* The rate over half a second or so, however many jobs that takes. */
int measure_solo_rate(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why);

/* Both parties' rates while both keep the device full, over trial->jobs milliseconds. */
int measure_rivalry(const struct trial *trial, const struct progress *neighbour,
                    struct result *result, struct reason *why);

/* gpuarbd's own, with trial->jobs idle clients that have each run one job. */
int measure_footprint(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why);

/* replay.c: methods that give the trace to gpuarbctl. The result's samples are its jobs. */

int measure_live_replay(const struct trial *trial, const struct progress *neighbour,
                        struct result *result, struct reason *why);
int measure_simulation(const struct trial *trial, const struct progress *neighbour,
                       struct result *result, struct reason *why);

/* rows.c */

struct row {
    const char *name;
    void (*measure)(void);
    const char *group; /* the rows of a group take under nine minutes together */
};

extern const struct row rows[]; /* ends with a zeroed one */

/* results.c: the JSON. With a NULL path nothing is written. */

/* Keeps the rows that the file already has, unless they are of another device. */
int results_open(const char *json_path, struct reason *why);

/* Returns an object with only this name, which takes the place of any earlier row of that name. */
cJSON *results_replace_row(const char *name);

int results_save(struct reason *why);
int results_close(struct reason *why);

/* report.c: the table, printed as it grows, and the same as JSON. */

/* On the ratio to the baseline, or on the value itself where absolute. */
struct goal {
    double at_most, at_least; /* 0 for no such bound */
    bool absolute;
    bool advisory; /* judged, but another line of the row is the one that counts */
};

struct figure {
    const char *name, *variant, *unit;
    double value, baseline; /* NAN where not measured */
    struct goal goal;
};

void report_begin(void);
void report_row(void); /* begins bench.row */
void report_trial(const char *name, const struct result *result);
void report_failure(const char *name, const struct reason *why);
void report_skip(const char *cause);
void report_figure(struct figure figure);

/* Fails if any trial did. */
int report_end(struct reason *why);
