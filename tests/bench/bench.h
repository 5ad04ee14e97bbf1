/*
 * A row of the benchmark compares the results of several trials. A party is one workload: a kind of
 * job, and the route by which the job reaches the GPU. A trial measures one party, the subject, and
 * may run a second beside it, the neighbour. Each party runs in its own process, so that it can be
 * killed if it stalls, and its GPU context ends with the trial.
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
    const struct native *native; /* NULL if the back end has no native baseline */
    char *build;                 /* the folder that this program was built in */
    void *image;                 /* workloads.c, built for the device; a NUL follows it */
    size_t image_bytes;
    char socket[PATH_MAX];
    pid_t daemon; /* 0 if no daemon runs (--baselines) */
    int64_t deadline_ns;
    const char *row; /* the name of the row that is being measured */
    unsigned samples, torch_samples;
    unsigned peer_samples;      /* 0 skips the trials under time-slicing and MPS */
    unsigned neighbour_kernels; /* kernels in each job of a hosted neighbour */
    bool breakdown, no_preemption;
};

extern struct bench bench;

/* daemon.c runs a private gpuarbd. daemon_start() fills in bench.device. */

/* The daemon's rules give these uids the weights in their names. No such accounts need exist. */
enum {
    UID_OF_WEIGHT_75 = 61075,
    UID_OF_WEIGHT_25 = 61025,
};

int daemon_start(const char *program, const char *backend, struct reason *why);
void daemon_stop(void);

/* Turns the daemon's flight recorder on or off. */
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

/*
 * Runs a command to its end, and parses its output as JSON unless printed is NULL. Returns -ENOENT
 * if the command is not installed.
 */
int tool_run(const char *const *command, cJSON **printed, struct reason *why);

/* Like tool_run(), but gives the output as text, which the caller frees. */
int tool_read(const char *const *command, char **printed, struct reason *why);

/* helper.c: a program that runs beside the benchmark, and gets SIGTERM if the benchmark dies. */

struct helper {
    const char *name;
    pid_t pid;  /* 0 unless the helper is running */
    int socket; /* the helper's standard input, on which it also answers */
};

int helper_start(struct helper *helper, const char *const *command, struct reason *why);
int helper_send(const struct helper *helper, const char *line, struct reason *why);

/* Waits for a line, at most until bench.deadline_ns, and drops the newline. */
int helper_receive(const struct helper *helper, char *line, size_t size, struct reason *why);

/*
 * Closes the helper's input, and kills the helper if it has not exited within the timeout. Returns
 * -ENOENT if the program is not installed.
 */
int helper_stop(struct helper *helper, int64_t timeout_ns);

/* pytorch.c: ends the processes that the PyTorch rows share. */

void pytorch_stop(void);

/* mps.c */

/*
 * Starts MPS, and returns the folder of its pipes, or NULL if MPS is unavailable. Call mps_stop()
 * after each trial.
 */
const char *mps_start(void);
void mps_join(bool urgent); /* makes this process an MPS client; call before loading CUDA */
bool mps_has_served(void);  /* whether an MPS server ran; reports a failure if not */
void mps_stop(void);

/* Parties, and the routes by which their jobs reach the device. */

enum phase {
    PHASE_TO_RELEASE, /* from the client's call; each later phase follows the one before */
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

/* A party's counters and stop flag, in memory that the trial's processes share. */
struct progress {
    atomic_ullong kernels; /* kernels finished; an upload counts as one */
    atomic_ullong allocations;
    atomic_bool stop;
};

struct party {
    const struct route *route;
    struct launch launch;
    unsigned launches; /* launches in one job */
    unsigned depth;    /* jobs in flight in pipeline(); on the native route, 0 sets no limit */
    struct gpuarb_contract contract; /* the native route checks only for a priority above 0 */
    struct cu_set native_cus;        /* empty for all */
    bool under_mps;
    /* Hosted only: size of a buffer that pipeline() keeps allocating and freeing. */
    uint64_t churn_bytes;
    bool own_worker; /* hosted only: stays out of the context that the other parties share */
    uid_t uid;       /* the user to run as; 0 for the benchmark's own */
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

/* Returns the CUs granted to the hosted queue that this process opened last. */
struct cu_set granted_cus(void);

/* trial.c */

struct percentiles {
    double p50_us, p99_us;
};

/*
 * A result holds no pointers, since it crosses between processes. A figure is 0 if the method does
 * not measure it, or if the trial failed.
 */
struct result {
    unsigned samples;
    struct percentiles latency;
    /* From the call to the job's end on the device, which is what a replay reports. */
    struct percentiles to_end;
    struct percentiles phases[PHASES];
    double slowest_phase_us[PHASES]; /* the mean over the slowest 2% of the jobs */
    double kernels_per_s;
    double neighbour_kernels_per_s;
    double neighbour_allocations_per_s;
    double resident_mib, cpu_percent;
    double seconds;
    double queue_p50_us[2]; /* p50 latencies of a trace's first two queues */
    double figures[4];      /* further figures, defined by the method and its row */
    struct cu_set cus;
};

struct trial {
    /* Runs in the subject's process. */
    int (*method)(const struct trial *trial, const struct progress *neighbour,
                  struct result *result, struct reason *why);
    unsigned jobs;
    int64_t warm_up_ns; /* warm-up before measuring latency; 0 for the default */
    struct party subject;
    struct party neighbour;    /* there is no neighbour if its route is NULL */
    unsigned extra_neighbours; /* further processes like the neighbour, counted in its progress */
    const char *trace;         /* a path, for the methods that replay */
};

/*
 * Runs a trial, and reports its result or failure under this name. Returns zeros if the trial
 * cannot run on this machine.
 */
struct result trial_run(const char *name, const struct trial *trial);

/* Like trial_run(), but if a trial of this name has already run, returns that result. */
struct result trial_share(const char *name, const struct trial *trial);

/*
 * A method calls this whenever it makes progress. A slow device may then take as long as it needs,
 * while a trial that hangs is killed.
 */
void trial_heartbeat(void);

/* methods.c */

int measure_back_to_back(const struct trial *trial, const struct progress *neighbour,
                         struct result *result, struct reason *why);

/*
 * Arrival times of jobs: one period apart, or 4 to 6 ms apart if the period is 0. The random
 * sequence is the same in every trial.
 */
struct arrivals {
    int64_t period_ns;
    int64_t last_ns;
    unsigned short seed[3];
};

struct arrivals arrivals_from(int64_t start_ns, int64_t period_ns);
int64_t arrivals_next(struct arrivals *arrivals);

/*
 * Measures the latency of jobs that follow struct arrivals, with the subject's contract's period.
 */
int measure_arrivals(const struct trial *trial, const struct progress *neighbour,
                     struct result *result, struct reason *why);
int measure_rate(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why);

/* Measures the launch rate for about half a second, however many jobs that takes. */
int measure_solo_rate(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why);

/* Measures both parties' rates for trial->jobs milliseconds, while both saturate the device. */
int measure_rivalry(const struct trial *trial, const struct progress *neighbour,
                    struct result *result, struct reason *why);

/* Measures gpuarbd's memory and CPU use, with trial->jobs idle clients that each ran one job. */
int measure_footprint(const struct trial *trial, const struct progress *neighbour,
                      struct result *result, struct reason *why);

/* replay.c: these methods have gpuarbctl replay the trace. result->samples counts its jobs. */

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

extern const struct row rows[]; /* ends with a zeroed row */

/* results.c keeps the JSON file of results. With a NULL path, nothing is written. */

/* Keeps the rows already in the file, unless they were measured on another device. */
int results_open(const char *json_path, struct reason *why);

/*
 * Returns a new JSON object for the row, holding only its name. It replaces any row of that name.
 */
cJSON *results_replace_row(const char *name);

int results_save(struct reason *why);
int results_close(struct reason *why);

/* report.c prints the table line by line, and adds the same figures to the JSON results. */

/* Bounds on a figure's ratio to its baseline or, if `absolute` is set, on the value itself. */
struct goal {
    double at_most, at_least; /* 0 for no such bound */
    bool absolute;
    bool advisory; /* the verdict is printed, but only another line of the row is binding */
};

struct figure {
    const char *name, *variant, *unit;
    double value, baseline; /* NAN where not measured */
    struct goal goal;
};

void report_begin(void);
void report_row(void); /* begins the row named by bench.row */
void report_trial(const char *name, const struct result *result);
void report_failure(const char *name, const struct reason *why);
void report_skip(const char *cause);
void report_figure(struct figure figure);

/* Returns an error if any trial failed. */
int report_end(struct reason *why);
