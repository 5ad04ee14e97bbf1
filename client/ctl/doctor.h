/*
 * gpuarbctl doctor. doctor_measure.c runs jobs and gathers evidence, doctor_judge.c turns evidence
 * into findings without any I/O, and doctor.c prints them.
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
    const char *mend; /* for a warning or a failure */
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
struct race {
    int64_t release_ns;
    struct span urgent;
    struct span lower;     /* it ends NEVER if some of it was still to run afterwards */
    unsigned lower_starts; /* while the urgent job ran */
};

/* What blocks ran on. On AMD the ids are not a mask's bits, and only tell CUs or pairs apart. */
struct footprint {
    struct cu_set granted;
    uint32_t ids[CU_MAX];
    unsigned id_count;
};

struct finding judge_access(const struct node_access *access, bool daemon_has_gpu);
struct finding judge_results(size_t wrong, size_t count);
struct finding judge_round_trip(int64_t submitted_ns, int64_t prepared_ns);
struct finding judge_timer(const struct timer_evidence *timer);
struct finding judge_ordering(const struct race *race);
struct finding judge_priority(const struct race *race);
struct finding judge_masks(const struct gpuarb_device *device, const struct footprint halves[2]);
struct finding judge_disjoint(const struct footprint halves[2]);
struct finding judge_side_by_side(const struct race *race);
struct finding judge_two_tries(struct finding earlier, struct finding later);

/* Measuring */

/* One device under examination. Each check has a connection of its own. */
struct patient {
    gpuarb_client *client;
    struct gpuarb_device device;
    char index[12];
    int error; /* the first, after which nothing more is tried */
    struct reason why;
};

struct check {
    const char *name;
    const char *shows; /* "arbiter", "hardware" or "both" */
    struct finding (*run)(struct patient *patient);
    bool stall_can_fail; /* as when the lower jobs run out before the urgent one reaches gpuarbd */
};

enum {
    DEVICE_CHECKS = 8,
};
extern const struct check device_checks[DEVICE_CHECKS];

/* A check that cannot be carried out is a failure. What may be noise gets more tries. */
struct finding run_check(const struct check *check, const char *socket, uint32_t device);
struct node_access measure_access(void);
