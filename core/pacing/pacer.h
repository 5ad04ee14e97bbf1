/*
 * The pacer decides when a stream may take its next launch. A launch cannot be taken back, so a
 * rival has to wait for whatever is in flight. The pacer keeps that work within the grant's
 * allowance, or to a single launch, and still sends the next launch early enough that the device
 * does not go idle. The pacer makes no system call; its callers pass in the time.
 */
#pragma once

#include "core/grant.h"
#include "core/pacing/costs.h"

enum {
    PACER_DEPTH = 64
};

/* About how long a launch takes to reach the device. */
#define LAUNCH_LEAD_NS (15 * USEC)

/*
 * The lead of a job that is outranked in its worker, where all of the lead adds to the higher job's
 * wait. With 7 us, an H100 already goes idle between launches. Other jobs keep the margin of
 * LAUNCH_LEAD_NS, because a context that goes idle loses the device to another.
 */
#define SHORT_LEAD_NS (11 * USEC)

/*
 * A piece of this size takes about 45 us on the bus. Copies ignore stream priority, so a rival's
 * copy can get in only between pieces.
 */
#define TRANSFER_PIECE_BYTES (INT64_C(2) << 20)

/* The least work that the gate leaves in flight as it lets a launch go. */
#define GATE_LEAST_LEAD_NS (30 * USEC)

/* A ring with the estimated cost of each launch that a stream has in flight. It starts zeroed. */
struct pacer {
    int64_t cost_ns[PACER_DEPTH];
    unsigned first, count;
    unsigned unmeasured;
    int64_t total_ns;
    int64_t first_began_ns;   /* when the oldest launch began, by the best guess */
    int64_t first_running_ns; /* when the oldest launch was last seen unfinished */
    int64_t metered_ns;
};

/*
 * Whether the stream may take a launch now. cost_ns is an estimate, or UNMEASURED. new_job says
 * that the launch is the first of its job.
 */
bool pacer_admits(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                  bool new_job, int64_t now);

/* Whether the gate paces a program's launches under this grant, or lets them all through. */
bool pacer_gate_paces(const struct grant *grant);

/*
 * The allowance with which the gate asks pacer_admits(). The program needs least_ns in flight to
 * keep the device busy: the launch's own cost and a lead.
 */
int64_t pacer_gate_allowance(const struct grant *grant, int64_t least_ns, int64_t now);

/* Whether a job may start that cannot be paced or stopped, such as a lease with no gate. */
bool pacer_admits_unstoppable(const struct grant *grant, int64_t cost_ns, int64_t now);

/*
 * Updates the estimate for such jobs after a job took took_ns. The estimate rises at once, and
 * falls slowly.
 */
int64_t pacer_unstoppable_cost(int64_t cost_ns, int64_t took_ns);

/*
 * Checks an admitted launch against the grant's budget, counting the job's unreported usage. If the
 * launch would pass the budget, sets usage->wanted_ns and returns true. The runner must then report
 * the usage, and hold the job until a new grant comes.
 */
bool pacer_overspends(const struct pacer *pacer, const struct grant *grant, int64_t cost_ns,
                      struct usage *usage, int64_t now);

/*
 * The most bytes of a copy or a fill to send at once. contested_bytes is the size that suits a
 * contested grant.
 */
int64_t pacer_piece_bytes(const struct grant *grant, int64_t contested_bytes);

/*
 * How many waves, of wave_blocks blocks each, the next slice of a kernel should have so that the
 * slice takes about as long as the allowance. The gate sizes the pieces of a copy in the same way.
 * The caller must learn each slice's cost under pacer_slice_key().
 */
uint64_t pacer_slice_waves(struct costs *costs, struct work_key whole, uint64_t wave_blocks,
                           const struct grant *grant);
struct work_key pacer_slice_key(struct work_key whole, uint64_t blocks);

/* Whether launches that together cost this much may be submitted as one graph. */
bool pacer_admits_whole(const struct grant *grant, int64_t cost_ns);

void pacer_launched(struct pacer *pacer, int64_t cost_ns, int64_t now);

/*
 * Adds a launch to the newest entry, for a caller that will see the two launches end together. Both
 * costs must be measured.
 */
void pacer_extend(struct pacer *pacer, int64_t cost_ns);

/* These record what a poll of the oldest launch showed. */
void pacer_still_running(struct pacer *pacer, int64_t now);
void pacer_finished(struct pacer *pacer, int64_t now);

/*
 * Call this before either of those two functions. It adds the time since the last poll to the usage
 * of the oldest launch's job.
 */
void pacer_meter(struct pacer *pacer, struct usage *usage, bool finished, int64_t now);

/*
 * When a runner that gets no notifications should poll next. While the oldest launch is about to
 * end, the answer is now.
 */
int64_t pacer_next_poll(const struct pacer *pacer, int64_t now);
