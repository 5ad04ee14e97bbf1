/*
 * `gpuarbctl doctor` checks that the devices and the arbiter work. measure.c and preemption.c take
 * measurements by running jobs through probe.c. evaluate.c turns the measurements into findings
 * without any I/O, and doctor.c and report.c print the findings.
 */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "base/reason.h"
#include "core/cu_set.h"
#include "core/gpu_clock.h"

enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT, /* the device lacks the feature */
    VERDICT_WARNING,
    VERDICT_FAILED,
};

struct finding {
    enum verdict verdict;
    char measured[256];
    const char *advice; /* what to do about a warning or a failure; otherwise NULL */
};

/* Measurements */

struct node_access {
    unsigned present, denied; /* counts of the GPU drivers' device files */
    char first_denied[64];
};

struct timer_evidence {
    int64_t step_ns; /* the smallest difference seen between two kernel durations, or 0 */
    /* How long a kernel spun by its own clock, and how long its receipt says that it ran. */
    int64_t spun_ns, timed_ns;
};

/* The timing of one urgent job that was released while lower-priority work was running. */
struct doctor_trial {
    int64_t release_ns;
    struct span urgent;
    struct span lower;     /* ends at NEVER if lower jobs still waited after the urgent one */
    unsigned lower_starts; /* lower jobs that started while the urgent job ran */
};

/*
 * The CUs on which a kernel's blocks ran. On AMD an id is not a bit number of the CU mask: it only
 * tells one CU, or one pair of CUs, from another.
 */
struct cu_usage {
    struct cu_set granted;
    uint32_t ids[CU_MAX];
    unsigned id_count;
};

/* What the daemon's status says about the time slice of one queue's context. */
struct doctor_slice {
    int64_t slice_ns;
    bool settable, preemptible;
    struct reason reason; /* empty if the daemon does not report slices */
};

enum {
    PREEMPTION_TRIALS = 21,
};

/* Measuring stops at the first obstacle, and leaves the later members zero. */
struct preemption_evidence {
    struct reason disabled; /* why the daemon sets no slices on this device */
    struct doctor_slice urgent;
    struct reason no_second_worker;
    struct doctor_slice lower;
    struct doctor_trial trials[PREEMPTION_TRIALS]; /* empty jobs, all beside the same long kernel */
};

struct finding evaluate_access(const struct node_access *access, bool daemon_has_gpu);
struct finding evaluate_results(size_t wrong, size_t count);
struct finding evaluate_round_trip(int64_t submitted_ns, int64_t prepared_ns);
struct finding evaluate_timer(const struct timer_evidence *timer);
struct finding evaluate_ordering(const struct doctor_trial *trial);
struct finding evaluate_priority(const struct doctor_trial *trial);
/* halves has two members. gcc 11 would misjudge a bound in the parameter. */
struct finding evaluate_masks(const struct gpuarb_device *device, const struct cu_usage *halves);
struct finding evaluate_disjoint(const struct cu_usage *halves);
struct finding evaluate_side_by_side(const struct doctor_trial *trial);
struct finding evaluate_preemption(const struct preemption_evidence *evidence);
/* Combines two attempts at the same check into the finding to report. */
struct finding evaluate_retry(struct finding earlier, struct finding later);

/* Running the checks */

struct probe;

struct doctor_check {
    const char *name;
    const char *shows; /* what the check tests: "arbiter", "hardware" or "both" */
    struct finding (*run)(struct probe *probe);
    bool retry_failure; /* a stall of this process can fail the check, so a failure is retried */
};

enum {
    DEVICE_CHECKS = 9,
};
extern const struct doctor_check doctor_checks[DEVICE_CHECKS];

/*
 * Runs one check on one device. A check that cannot be carried out counts as failed. A result that
 * may be due to timing noise is retried.
 */
struct finding doctor_run_check(const struct doctor_check *check, const char *socket,
                                uint32_t device);
struct finding doctor_check_preemption(struct probe *probe);
struct node_access doctor_measure_access(void);
