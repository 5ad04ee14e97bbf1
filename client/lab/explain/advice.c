#include "client/lab/explain/advice.h"

#include <stdlib.h>

#include "base/units.h"
#include "client/lab/trace/progress.h"

enum {
    BASE,
    BEST,
    CANDIDATE,
    TRIALS,
};

/* A variant of the settings, and the simulated figures of each queue under that variant. */
struct trial {
    struct variant variant;
    struct change change;
    struct queue_stats *figures;
};

/*
 * A result is clearly better if neither the misses nor the worst latency grow, and one of them
 * falls by a fifth. A gain in latency must also exceed min_gain_ns. Making a queue periodic removes
 * one job from its figures; if more are missing, then some jobs failed.
 */
static bool is_clearly_better(const struct queue_stats *a, const struct queue_stats *than,
                              int64_t min_gain_ns)
{
    int64_t gain_ns = than->worst_ns - a->worst_ns;

    if (a->jobs + 1 < than->jobs || a->misses > than->misses || gain_ns < 0)
        return false;
    return gain_ns > MAX(than->worst_ns / 5, min_gain_ns) ||
           (5 * a->misses < 4 * than->misses && a->misses + than->jobs < than->misses + a->jobs);
}

/* Whether any result at all could be clearly better than this result. */
static bool can_be_bettered(const struct queue_stats *figures, int64_t min_gain_ns)
{
    return figures->misses || figures->worst_ns > min_gain_ns;
}

static double loss(const struct queue_stats *before, const struct queue_stats *after)
{
    double slowing = (double)after->median_ns / (double)MAX(before->median_ns, 1);

    return after->misses > before->misses ? slowing + (double)(after->misses - before->misses)
                                          : slowing;
}

static void find_payer(struct advice_step *step, const struct experiment *experiment,
                       const bool *unreproduced, const struct queue_stats *before,
                       const struct queue_stats *after)
{
    double greatest = 1.05;

    step->payer = NO_QUEUE;
    for (size_t i = 0; i < experiment->history->trace->queue_count; i++) {
        if (i == experiment->queue || unreproduced[i] || loss(&before[i], &after[i]) <= greatest)
            continue;
        greatest = loss(&before[i], &after[i]);
        step->payer = i;
        step->payer_before = before[i];
        step->payer_after = after[i];
    }
}

static void swap_trials(struct trial *a, struct trial *b)
{
    struct trial held = *a;

    *a = *b;
    *b = held;
}

/*
 * Tries the remedies, mildest first. A more drastic remedy wins only if it is clearly better than
 * the best milder remedy. Returns 1 if any remedy helps, 0 if none does, or a negative errno.
 */
static int find_best(const struct evidence *evidence, struct trial trials[TRIALS],
                     int64_t min_gain_ns, struct reason *why)
{
    struct trial *base = &trials[BASE], *best = &trials[BEST], *candidate = &trials[CANDIDATE];
    size_t queue = evidence->experiment->queue;
    bool found = false;

    for (remedy *const *propose = remedies; *propose; propose++) {
        int r;

        candidate->variant = base->variant;
        candidate->change = (struct change){ .queue = queue };
        if (!(*propose)(evidence, &candidate->variant, &candidate->change))
            continue;
        r = experiment_run(evidence->experiment, &candidate->variant, candidate->figures, why);
        if (r == -ENOMEM)
            return r;
        if (r == 0 && is_clearly_better(&candidate->figures[queue],
                                        &(found ? best : base)->figures[queue], min_gain_ns)) {
            swap_trials(best, candidate);
            found = true;
            if (!can_be_bettered(&best->figures[queue], min_gain_ns))
                break;
        }
    }
    return found;
}

static int choose_steps(struct advice *advice, const struct evidence *evidence,
                        const bool *unreproduced, struct trial trials[TRIALS], struct reason *why)
{
    struct trial *base = &trials[BASE], *best = &trials[BEST];
    size_t queue = evidence->experiment->queue;
    int64_t min_gain_ns = base->figures[queue].worst_ns / 20;

    while (advice->step_count < STEPS_OF_ADVICE &&
           can_be_bettered(&base->figures[queue], min_gain_ns)) {
        struct advice_step *step = &advice->steps[advice->step_count];
        int r = find_best(evidence, trials, min_gain_ns, why);

        if (r <= 0)
            return r;
        *step = (struct advice_step){ best->change, NULL, base->figures[queue],
                                      .after = best->figures[queue] };
        find_payer(step, evidence->experiment, unreproduced, base->figures, best->figures);
        advice->step_count++;
        swap_trials(base, best);
    }
    return 0;
}

static bool was_held_for_long(const struct evidence *evidence)
{
    const struct wait *longest = evidence->breakdown->waits;

    return longest->cause == CAUSE_QUEUE && longest->ns > past_job_latency(evidence->job) / 5;
}

/* Advises only the two remedies that are known to help without a simulation. */
static void advise_untried(struct advice *advice, const struct evidence *evidence,
                           const char *cause)
{
    const struct advice_step blank = { .change.queue = evidence->experiment->queue,
                                       .untried = cause,
                                       .payer = NO_QUEUE };
    struct variant variant = experiment_baseline(evidence->experiment);
    struct advice_step *step = advice->steps;

    *step = blank;
    step += !policy_enforces_ranks(history_policy(evidence->experiment->history)) &&
            remedy_arbitrate(evidence, &variant, &step->change);
    *step = blank;
    step += was_held_for_long(evidence) && remedy_outrank(evidence, &variant, &step->change);
    advice->step_count = (size_t)(step - advice->steps);
}

/*
 * Marks each gated queue whose recorded median the baseline simulation does not reproduce. A
 * recording holds little detail about a gated program, so the simulation can be far off.
 */
static int find_unreproduced(const struct experiment *experiment, const struct queue_stats *base,
                             bool *unreproduced, struct reason *why)
{
    const struct history *history = experiment->history;
    struct history window = *history;
    struct queue_stats *past = calloc(history->trace->queue_count, sizeof(*past));
    int r;

    window.jobs += experiment->first - history->jobs;
    window.count = (size_t)(experiment->end - experiment->first);
    r = past ? history_stats(&window, false, past, why) : fail_no_memory(why);
    for (size_t i = 0; r == 0 && !history->simulated && i < history->trace->queue_count; i++)
        unreproduced[i] = plan_is_gated(history->plan, i) &&
                          (base[i].jobs || i == experiment->queue) &&
                          !is_within_tolerance(base[i].median_ns, past[i].median_ns);
    free(past);
    return r;
}

static void advise_unreproduced(struct advice *advice, const struct evidence *evidence)
{
    advise_untried(advice, evidence, "the simulator does not reproduce this program");
    reason_set(&advice->remark,
               "The effect of other settings cannot be predicted: the simulator's median for this "
               "program is not within %d%% of the recorded one.",
               TOLERANCE_PERCENT);
}

static void remark_on_waiting(struct reason *remark, const struct breakdown *breakdown,
                              bool has_steps)
{
    const struct wait *longest = breakdown->waits;

    if (longest->cause == CAUSE_DISPATCH && 2 * longest->ns > breakdown->waiting_ns)
        reason_set(remark, "The trace shows no cause for most of its wait. Look for a pause, a "
                           "worker's start, a module load, a busy CPU or an unmanaged process.");
    else if (has_steps)
        return;
    else if (longest->cause == CAUSE_BACKLOG)
        reason_set(remark, "Its jobs came faster than they ran. Send fewer at a time, or give "
                           "the queue a deadline and --on-late skip.");
    else
        reason_set(remark, "No setting that was simulated made this job clearly faster.");
}

static void add_remark(struct advice *advice, const struct breakdown *breakdown)
{
    int64_t most_ns = MAX(MAX(breakdown->waiting_ns, breakdown->idle_ns),
                          MAX(breakdown->running_ns, breakdown->transfers_ns));

    if (breakdown->wait_count && breakdown->waiting_ns == most_ns)
        remark_on_waiting(&advice->remark, breakdown, advice->step_count);
    else if (advice->step_count)
        return;
    else if (breakdown->running_ns == most_ns)
        reason_set(&advice->remark,
                   "No setting would help much: most of the time went to its own kernels.");
    else if (breakdown->transfers_ns == most_ns)
        reason_set(&advice->remark,
                   "No setting would help much: most of the time went to its own transfers. "
                   "Keep more of the data on the device.");
    else
        reason_set(&advice->remark, "No setting would help much: the device mostly waited for its "
                                    "program to launch. A graph would close the gaps.");
}

static void warn_if_overstated(struct advice *advice, const struct past_job *job)
{
    const struct advice_step *first = advice->steps;

    if (advice->step_count && !first->untried &&
        first->before.worst_ns / 3 * 2 > past_job_latency(job))
        reason_set(
            &advice->remark,
            "The gain is probably overstated: the simulator takes %s for a job that took %s.",
            format_duration(first->before.worst_ns).text,
            format_duration(past_job_latency(job)).text);
}

static int try_remedies(struct advice *advice, const struct evidence *evidence, struct reason *why)
{
    const struct experiment *experiment = evidence->experiment;
    size_t count = experiment->history->trace->queue_count;
    struct queue_stats *figures = calloc(TRIALS * count, sizeof(*figures));
    bool *unreproduced = calloc(count, sizeof(*unreproduced));
    struct trial trials[TRIALS] = { { .variant = experiment_baseline(experiment) } };
    int r = figures && unreproduced
                ? experiment_run(experiment, &trials[BASE].variant, figures, why)
                : fail_no_memory(why);

    if (r == 0)
        r = find_unreproduced(experiment, figures, unreproduced, why);
    if (r == 0 && unreproduced[experiment->queue]) {
        advise_unreproduced(advice, evidence);
    } else if (r == 0) {
        for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
            trials[i].figures = figures + i * count;
        r = choose_steps(advice, evidence, unreproduced, trials, why);
        warn_if_overstated(advice, evidence->job);
        add_remark(advice, evidence->breakdown);
    }
    free(unreproduced);
    free(figures);
    return r;
}

int advice_find(struct advice *advice, const struct experiment *experiment,
                const struct past_job *job, const struct breakdown *breakdown, struct reason *why)
{
    struct evidence evidence = { experiment, job, .breakdown = breakdown };
    int r = remedy_find_period(experiment, &evidence.period_ns, why);

    *advice = (struct advice){ 0 };
    if (r < 0)
        return r;
    if (was_held_for_long(&evidence) && breakdown->waits->queue == NO_QUEUE) {
        advise_untried(advice, &evidence, "the jobs that it waited for are not in the trace");
        add_remark(advice, breakdown);
        return 0;
    }
    progress_rename("simulating changes");
    r = try_remedies(advice, &evidence, why);
    if (r != 0)
        reason_set(&advice->remark, "No setting could be tried in simulation: %s", why->text);
    return r == -ENOMEM ? r : 0;
}
