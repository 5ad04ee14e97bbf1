/* Declarations shared by the files that define rows. */
#pragma once

#include <math.h>

#include "tests/bench/bench.h"

/* Gives a figure of a result, or NAN if the trial did not run. */
#define MEASURED(result, figure) ((result).samples ? (result).figure : NAN)

/* rows.c: a hosted client runs with or without busy_poll. Speed goals are binding only with it. */

enum {
    MODE_BUSY_POLL,
    MODE_DEFAULT,
    MODES,
};

enum {
    RATE_DEPTH = 128,
};

extern const struct launch empty_kernel;

extern const struct mode {
    const char *name;
    uint32_t flags;
} modes[MODES];

struct goal at_most(double limit, const struct mode *mode);
struct goal at_least(double limit, const struct mode *mode);

/* loads.c: the workloads. */

enum {
    WAVE_BLOCKS = 1056, /* how many blocks run at once on the GPU that the loads are sized for */
};

struct load {
    const char *name;
    struct launch launch;
    unsigned launches; /* launches in one job; 0 takes --neighbour-kernels */
    unsigned depth;    /* jobs in flight when the load floods gpuarbd */
};

extern const struct load urgent_job, urgent_upload, short_load, wide_load, long_load, bulk_upload;

bool device_is_cpu(void);
struct load for_any_user(const struct load *load, const char *name_if_changed);

/*
 * These make a party of the load: a client of gpuarbd, or a native program that fills the device.
 */
struct party hosted_party(const struct load *load);
struct party native_flood(const struct load *load);

/*
 * Returns the load's launches per second when it has the device to itself, or NAN on failure. The
 * rate is measured once per run: natively if possible, and otherwise through gpuarbd.
 */
double solo_rate(const struct load *load);

/* contention.c: an urgent job beside a neighbour that fills the device. */

struct contention {
    const char *name;
    const struct load *urgent, *neighbour;
    int64_t period_ns;
    bool exclusive;
    uint64_t churn_bytes;
    double p99_goal, share_goal;
};

extern const struct contention *const contentions[]; /* ends with NULL */

struct gpuarb_contract urgent_contract(const struct contention *row);

/* Runs both parties through gpuarbd. Later calls return the first call's result. */
struct result run_contention(const struct contention *row, const struct mode *mode);

/* Returns the urgent job as a native party, confined to the CUs that gpuarbd would give it. */
struct party native_urgent(const struct contention *row);

void measure_short_row(void);
void measure_short_apart_row(void);
void measure_short_many_row(void);
void measure_wide_sliced_row(void);
void measure_long_periodic_row(void);
void measure_long_exclusive_row(void);
void measure_long_preempted_row(void);
void measure_copy_row(void);
void measure_churn_row(void);

/* pytorch.c */
void measure_pytorch_row(void);

/* chain.c */
void measure_chain_row(void);

/* python.c */
void measure_python_row(void);
void measure_feature_row(void);

/* early.c */
void measure_early_row(void);

/* fault.c */
void measure_fault_row(void);

/* shares.c */
void measure_shares_row(void);

/* model.c */
void measure_model_row(void);
void measure_simulator_row(void);

/* page.c */
void measure_report_row(void);

/* import.c */
void measure_import_row(void);

/* recording.c */
void measure_record_row(void);
void measure_replayed_row(void);

/* flood.c */
void measure_flood_row(void);

/* stall.c */
void measure_stall_row(void);

/* scale.c */
void measure_clients_row(void);
void measure_endurance_row(void);

/* decision.c */
void measure_decision_row(void);
