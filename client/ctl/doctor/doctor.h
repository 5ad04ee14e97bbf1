/*
 * gpuarbctl doctor. doctor_measure.c and doctor_preemption.c gather evidence, by running jobs
 * through doctor_patient.c. doctor_judge.c turns evidence into findings without any I/O, and
 * doctor.c prints them.
 */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "base/reason.h"
#include "core/cu_set.h"
#include "core/gpu_clock.h"

enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT, /* the device does not offer it */
    VERDICT_WARNING,
    VERDICT_FAILED,
};

struct finding {
    enum verdict verdict;
    char measured[256];
    const char *advice; /* for a warning or a failure */
};

/* Evidence */

struct node_access {
    unsigned present, denied; /* device files of either vendor's driver */
    char first_denied[64];
};

struct timer_evidence {
    int64_t step_ns; /* the least difference between two kernels' times; 0 if there was none */
    int64_t spun_ns, timed_ns;
};

/* An urgent job beside lower work that had already begun. */
struct doctor_trial {
    int64_t release_ns;
    struct span urgent;
    struct span lower;     /* it ends NEVER if some of it was still to run afterwards */
    unsigned lower_starts; /* while the urgent job ran */
};

/* What blocks ran on. On AMD the ids are not a mask's bits, and only tell CUs or pairs apart. */
struct cu_usage {
    struct cu_set granted;
    uint32_t ids[CU_MAX];
    unsigned id_count;
};

/* What status says about the time slice of one queue's context. */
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
struct finding evaluate_masks(const struct gpuarb_device *device, const struct cu_usage halves[2]);
struct finding evaluate_disjoint(const struct cu_usage halves[2]);
struct finding evaluate_side_by_side(const struct doctor_trial *trial);
struct finding evaluate_preemption(const struct preemption_evidence *evidence);
struct finding evaluate_retry(struct finding earlier, struct finding later);

/* Measuring */

struct probe;

struct doctor_check {
    const char *name;
    const char *shows; /* "arbiter", "hardware" or "both" */
    struct finding (*run)(struct probe *probe);
    bool retry_failure; /* as when the lower jobs run out before the urgent one reaches gpuarbd */
};

enum {
    DEVICE_CHECKS = 9,
};
extern const struct doctor_check doctor_checks[DEVICE_CHECKS];

/* A check that cannot be carried out is a failure. What may be noise gets more tries. */
struct finding doctor_run_check(const struct doctor_check *check, const char *socket,
                                uint32_t device);
struct finding doctor_check_preemption(struct probe *probe);
struct node_access doctor_measure_access(void);
