/*
 * Judges when a stream may take its next launch. A launch cannot be taken back, so whatever is in
 * flight is what a rival waits for: the pacer keeps that within the grant's allowance, or to one
 * launch, yet sends the next one just early enough that the device does not go idle. It is pure.
 */
#pragma once

#include "core/grant.h"
#include "core/pacing/costs.h"

enum {
    PACER_DEPTH = 64
};

/* About how long a launch takes to reach the device. */
#define LAUNCH_LEAD_NS (15 * USEC)

/* About 45 us on the bus. Copies ignore stream priority, so only small pieces let a rival in. */
#define TRANSFER_PIECE_BYTES (INT64_C(2) << 20)

/* The least work that the gate leaves in flight as it lets a launch go. */
#define GATE_LEAST_LEAD_NS (30 * USEC)

/* One stream's launches in flight, oldest first. Starts zeroed. */
struct pacer {
    int64_t cost_ns[PACER_DEPTH];
    unsigned first, count;
    unsigned unmeasured;
    int64_t total_ns;
    int64_t first_began_ns;   /* the best guess */
    int64_t first_running_ns; /* when it was last seen unfinished */
    int64_t metered_ns;
};

/* Costs are estimates, or UNMEASURED. new_job says that the launch is its job's first. */
bool pacer_admits(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                  bool new_job, int64_t now);

/* Whether the gate paces a program's launches under this grant, or lets them all through. */
bool pacer_gate_paces(const struct grant *grant);

/*
 * The allowance with which the gate asks pacer_admits(). The program needs least_ns in flight to
 * keep the device busy: the launch's own cost and a lead.
 */
int64_t pacer_gate_allowance(const struct grant *grant, int64_t least_ns, int64_t now);

/* For a whole job that cannot be stopped, and whose runner has nothing else to pace. */
bool pacer_admits_unit(const struct grant *grant, int64_t cost_ns, int64_t now);

/* The next such estimate, after one took this long. It rises at once, and falls slowly. */
int64_t pacer_unit_cost(int64_t cost_ns, int64_t took_ns);

/*
 * For a launch that it admits, of a job with this use unreported. If it would pass the budget, sets
 * usage->wanted_ns and returns true: the runner reports that, and holds the job until a new grant.
 */
bool pacer_overspends(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                      struct usage *usage, int64_t now);

/* The most of a copy or a fill to send at once, given the piece that suits a contested one. */
int64_t pacer_piece_bytes(const struct grant *grant, int64_t contested_bytes);

/* How many waves of blocks a slice should have. Its cost goes by pacer_slice_key(). */
uint64_t pacer_slice_waves(struct costs *costs, struct work_key whole, uint64_t wave_blocks,
                           const struct grant *grant);
struct work_key pacer_slice_key(struct work_key whole, uint64_t blocks);

/* Whether several launches that cost this much together may go as one. */
bool pacer_admits_whole(const struct grant *grant, int64_t cost_ns);

void pacer_launched(struct pacer *pacer, int64_t cost_ns, int64_t now);

/* A launch that shares the newest one's place, for no look will tell them apart. Both are measured.
 */
void pacer_extend(struct pacer *pacer, int64_t cost_ns);

/* What a look at the oldest launch showed. */
void pacer_still_running(struct pacer *pacer, int64_t now);
void pacer_finished(struct pacer *pacer, int64_t now);

/* Before either, adds the time since the last look to the usage of the oldest launch's job. */
void pacer_meter(struct pacer *pacer, struct usage *usage, bool finished, int64_t now);

/* For a runner that must poll: when to look next. Now, while the oldest launch is about to end. */
int64_t pacer_next_poll(const struct pacer *pacer, int64_t now);
