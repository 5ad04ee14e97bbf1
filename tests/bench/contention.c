/* The rows that put an urgent job beside a neighbour that fills the device. */
#include <stdio.h>
#include <unistd.h>

#include "tests/bench/rows.h"

/* gpuarbd lists the GPU's processes once a second, and must see that earlier trials' are gone. */
#define SLICES_SETTLE_NS (1500 * MSEC)

/* The driver creates contexts one after another. */
#define WORKER_START_NS (400 * MSEC)

enum {
    URGENT_PRIORITY = 50,
    EXCLUSIVE_CUS = 32,
    MANY_NEIGHBOURS = 4,
    CPU_GOAL_PERCENT = 110, /* one core of polling, and the driver's own threads */
};

static const struct contention short_row = {
    "short", &urgent_job, &short_load, .p99_goal = 1.15, .share_goal = 0.92,
};
static const struct contention wide_sliced_row = {
    "wide-sliced", &urgent_job, &wide_load, .p99_goal = 1.4, .share_goal = 0.85,
};
static const struct contention long_periodic_row = {
    "long-periodic",        &urgent_job,      &long_load,
    .period_ns = 10 * MSEC, .p99_goal = 1.15, .share_goal = 0.80,
};
static const struct contention long_exclusive_row = {
    "long-exclusive",  &urgent_job,     &long_load,
    .exclusive = true, .p99_goal = 1.1, .share_goal = 0.70,
};
static const struct contention copy_row = {
    "copy", &urgent_upload, &bulk_upload, .p99_goal = 4, .share_goal = 0.85,
};
static const struct contention churn_row = {
    "churn", &urgent_job, &short_load, .churn_bytes = 64 * MIB, .p99_goal = 1.3,
};

const struct contention *const contentions[] = {
    &short_row, &wide_sliced_row, &long_periodic_row, &long_exclusive_row, &copy_row, &churn_row,
    NULL,
};

/* The size of the urgent queue's partition: EXCLUSIVE_CUS, or a quarter of a small device. */
static uint32_t exclusive_cus(void)
{
    uint32_t cus = bench.device.cus, granule = MAX(bench.device.cu_granule, 1);

    if (!bench.daemon || cus >= 2 * EXCLUSIVE_CUS)
        return EXCLUSIVE_CUS;
    return (uint32_t)round_up(divide_up(cus, 4), granule);
}

struct gpuarb_contract urgent_contract(const struct contention *row)
{
    return (struct gpuarb_contract){
        .priority = URGENT_PRIORITY,
        .period_ns = row->period_ns,
        .flags = row->exclusive ? GPUARB_EXCLUSIVE : 0,
        .cus = row->exclusive ? exclusive_cus() : 0,
    };
}

static struct trial urgent_trial(struct party urgent)
{
    return (struct trial){ .method = measure_arrivals, .jobs = bench.samples, .subject = urgent };
}

struct result run_contention(const struct contention *row, const struct mode *mode)
{
    struct trial trial = urgent_trial(hosted_party(row->urgent));
    char name[64];

    trial.subject.contract = urgent_contract(row);
    trial.subject.contract.flags |= mode->flags;
    trial.neighbour = hosted_party(row->neighbour);
    trial.neighbour.churn_bytes = row->churn_bytes;
    snprintf(name, sizeof(name), "%s, %s", row->name, mode->name);
    return trial_share(name, &trial);
}

struct party native_urgent(const struct contention *row)
{
    struct party party = hosted_party(row->urgent);

    party.route = &native_route;
    party.depth = 0;
    party.contract = urgent_contract(row);
    if (row->exclusive) {
        struct result hosted = run_contention(row, &modes[MODE_BUSY_POLL]);

        party.native_cus = hosted.samples ? hosted.cus : cu_set_range(0, party.contract.cus);
    }
    return party;
}

/*
 * Measures the urgent job alone, as the baseline. The trial's name includes everything that affects
 * the result, so rows with the same baseline share one trial.
 */
static struct result run_alone(const struct contention *row)
{
    const struct trial trial = urgent_trial(native_urgent(row));
    char name[64];

    snprintf(name, sizeof(name), "%s alone%s%s", row->urgent->name,
             row->period_ns ? ", periodic" : "", row->exclusive ? ", confined" : "");
    return trial_share(name, &trial);
}

/*
 * The goal is for polling, and busy_poll asks for a second core. The CPU back end's kernels and a
 * stream of allocations are real work.
 */
static void report_cpu(const struct contention *row, const struct mode *mode,
                       struct result together)
{
    struct goal goal = { .at_most = CPU_GOAL_PERCENT, .absolute = true };

    goal.advisory = mode->flags & GPUARB_BUSY_POLL;
    if (device_is_cpu() || row->churn_bytes)
        goal = (struct goal){ 0 };
    report_figure((struct figure){ "gpuarb's CPU", mode->name, "%", MEASURED(together, cpu_percent),
                                   NAN, goal });
}

static void report_contention(const struct contention *row, const char *variant,
                              struct result together, struct goal p99_goal, struct goal share_goal)
{
    struct result alone = run_alone(row);
    double solo = bench.native ? solo_rate(row->neighbour) : NAN;

    report_figure((struct figure){ "urgent p99", variant, "us", MEASURED(together, latency.p99_us),
                                   MEASURED(alone, latency.p99_us), p99_goal });
    report_figure((struct figure){ "neighbour", variant, "/s",
                                   MEASURED(together, neighbour_kernels_per_s), solo, share_goal });
    if (row->churn_bytes)
        report_figure((struct figure){ .name = "allocations",
                                       .variant = variant,
                                       .unit = "/s",
                                       .value = MEASURED(together, neighbour_allocations_per_s),
                                       .baseline = NAN });
}

static void compare(const struct contention *row, const struct mode *mode)
{
    struct result together = run_contention(row, mode);

    report_contention(row, mode->name, together, at_most(row->p99_goal, mode),
                      at_least(row->share_goal, mode));
    report_cpu(row, mode, together);
}

/*
 * Runs both workloads as native programs. Without gpuarb there is no partition, so both use all
 * CUs.
 */
static struct result compare_peer(const struct contention *row, const char *peer, bool under_mps)
{
    const struct goal no_goal = { 0 };
    struct contention unconfined = *row;
    struct result together;
    struct trial trial;

    unconfined.exclusive = false;
    trial = urgent_trial(native_urgent(&unconfined));
    trial.jobs = bench.peer_samples;
    trial.neighbour = native_flood(row->neighbour);
    trial.subject.under_mps = trial.neighbour.under_mps = under_mps;
    together = trial_run(peer, &trial);
    if (under_mps && !mps_has_served())
        return (struct result){ 0 };
    report_contention(&unconfined, peer, together, no_goal, no_goal);
    return together;
}

/* Returns the result under MPS, which has no samples if that did not run. */
static struct result compare_peers(const struct contention *row)
{
    struct result under_mps = { 0 };

    if (!bench.peer_samples)
        return under_mps;
    compare_peer(row, "time-sliced", false);
    if (mps_start()) {
        under_mps = compare_peer(row, "MPS", true);
        mps_stop();
    }
    return under_mps;
}

static void compare_all(const struct contention *row)
{
    compare(row, &modes[MODE_BUSY_POLL]);
    compare_peers(row);
}

void measure_short_row(void)
{
    compare(&short_row, &modes[MODE_DEFAULT]);
    compare_all(&short_row);
}

/* The `short` row as processes get it by default, with a worker each. */
static struct result compare_apart(unsigned neighbours, const struct mode *mode,
                                   struct goal p99_goal)
{
    struct trial trial = urgent_trial(hosted_party(short_row.urgent));
    struct result together;

    trial.warm_up_ns = SLICES_SETTLE_NS + (neighbours - 1) * WORKER_START_NS;
    trial.subject.contract = urgent_contract(&short_row);
    trial.subject.contract.flags |= mode->flags;
    trial.neighbour = hosted_party(short_row.neighbour);
    trial.neighbour.own_worker = true;
    trial.extra_neighbours = neighbours - 1;
    together = trial_run(mode->name, &trial);
    report_contention(&short_row, mode->name, together, p99_goal, (struct goal){ 0 });
    report_cpu(&short_row, mode, together);
    return together;
}

void measure_short_apart_row(void)
{
    struct result together[MODES], under_mps;

    for (const struct mode *mode = modes; mode < modes + MODES; mode++)
        together[mode - modes] = compare_apart(1, mode, at_most(2, mode));
    under_mps = compare_peers(&short_row);
    for (const struct mode *mode = modes; mode < modes + MODES; mode++)
        report_figure((struct figure){ "p99 over MPS's", mode->name, "us",
                                       MEASURED(together[mode - modes], latency.p99_us),
                                       MEASURED(under_mps, latency.p99_us), at_most(1, mode) });
}

void measure_short_many_row(void)
{
    compare_apart(MANY_NEIGHBOURS, &modes[MODE_DEFAULT], (struct goal){ 0 });
}

void measure_wide_sliced_row(void)
{
    compare_all(&wide_sliced_row);
}

void measure_long_periodic_row(void)
{
    compare_all(&long_periodic_row);
}

void measure_long_exclusive_row(void)
{
    compare_all(&long_exclusive_row);
}

/* The neighbour is another tenant, so it has its own worker, GPU context and time slice. */
void measure_long_preempted_row(void)
{
    const struct load neighbour = for_any_user(&long_load, "built-in long");
    const struct contention row = { "long-preempted", &urgent_job, .neighbour = &neighbour };
    const struct goal p99_goal = { .at_most = 550, .absolute = true }, no_goal = { 0 };
    const char *variant = modes[MODE_DEFAULT].name;
    struct trial trial = urgent_trial(hosted_party(row.urgent));
    struct result together;

    if (geteuid() != 0) {
        report_skip("two tenants are two users, and only root can become those");
        return;
    }
    trial.warm_up_ns = SLICES_SETTLE_NS;
    trial.subject.contract = urgent_contract(&row);
    trial.neighbour = hosted_party(row.neighbour);
    trial.neighbour.uid = UID_OF_WEIGHT_25;
    together = trial_run(variant, &trial);
    report_contention(&row, variant, together, p99_goal, no_goal);
    report_cpu(&row, &modes[MODE_DEFAULT], together);
    compare_peers(&row);
}

void measure_copy_row(void)
{
    compare_all(&copy_row);
}

void measure_churn_row(void)
{
    compare(&churn_row, &modes[MODE_BUSY_POLL]);
}
