/* `gpuarbctl replay`: reads the options, plays the plan under each policy, and reports. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "client/lab/commands.h"
#include "client/lab/playback/target_daemon.h"
#include "client/lab/replay/live_run.h"
#include "client/lab/replay/notices.h"
#include "client/lab/replay/outputs.h"
#include "client/lab/replay/override.h"
#include "client/lab/replay/sources.h"
#include "client/lab/simulator/simulate.h"

enum {
    OPTION_SIMULATE,
    OPTION_IDEAL,
    OPTION_POLICY,
    OPTION_SET,
    OPTION_SPEED,
    OPTION_FOR,
    OPTION_OUTPUT,
    OPTION_CSV,
    OPTION_BACKEND,
    OPTION_PRIVATE,
    OPTION_CONFIG,
    OPTION_MAX_WAITING,
};

static const struct command_option options[] = {
    [OPTION_SIMULATE] = { "simulate", NULL, "play on a model of a GPU, with no daemon" },
    [OPTION_IDEAL] = { "ideal", NULL, "with --simulate, model a machine with no overheads" },
    [OPTION_POLICY] = { "policy", "LIST", "one, or several with commas, of:" POLICY_WORDS },
    [OPTION_SET] = { "set", "QUEUE:TERMS",
                     "change a queue's settings, such as camera:priority=50,deadline=5ms",
                     .repeats = true },
    [OPTION_SPEED] = { "speed", "FACTOR", "release jobs this many times as fast" },
    [OPTION_FOR] = { "for", "TIME", "repeat or cut each trace, so that all last this long" },
    [OPTION_OUTPUT] = { "output", "TRACE", "write the results as a trace, for `gpuarbctl report`" },
    [OPTION_CSV] = { "csv", "FILE", "write a row for each job (-: in place of the summary)" },
    [OPTION_BACKEND] = { "backend", "NAME", "auto, hip, cuda or cpu" },
    [OPTION_PRIVATE] = { "private", NULL, "start a private gpuarbd even if one is running" },
    [OPTION_CONFIG] = { "config", "FILE",
                        "gpuarbd's configuration; implies --private unless simulating" },
    [OPTION_MAX_WAITING] = { "max-waiting", "N",
                             "keep at most N jobs in the daemon (default: 32768)" },
};

struct replay {
    const char *policies[RUNS_MAX]; /* a single NULL means the daemon's own policy */
    size_t policy_count;
    double speed;
    struct outputs outputs;
    struct target_daemon daemon;
    struct calibrations calibrations;
    struct sim_config sim_config; /* its machine is NULL for a live replay */
    struct machine traced_machine;
    struct replay_plan plan;
    struct results results;
};

static int parse_policies(struct replay *replay, const char *list, struct reason *why)
{
    for (const char *at = list;; at++) {
        const struct policy *policy = policy_find(strndupa(at, strcspn(at, ",")));

        if (!policy)
            return fail(why, -EINVAL, "--policy takes one or more of" POLICY_WORDS ", not %s",
                        text_quote(list).text);
        if (replay->policy_count == RUNS_MAX)
            return fail(why, -EINVAL, "--policy takes a list of at most %d", RUNS_MAX);
        replay->policies[replay->policy_count++] = policy->name;
        at += strlen(policy->name);
        if (!*at)
            return 0;
    }
}

static int parse_max_waiting(struct replay_plan *plan, const char *text, struct reason *why)
{
    plan->max_waiting = text ? strtoull(text, NULL, 10) : DEFAULT_MAX_WAITING;
    if (text && (plan->max_waiting == 0 || text[strspn(text, "0123456789")]))
        return fail(why, -EINVAL, "--max-waiting takes a number above 0, not %s",
                    text_quote(text).text);
    return 0;
}

static int parse_speed(double *speed, const char *text, struct reason *why)
{
    char *end = "";

    *speed = text ? strtod(text, &end) : 1;
    if ((*end && strcmp(end, "x") != 0) || !(*speed >= 0.001 && *speed <= 1e6))
        return fail(why, -EINVAL, "--speed takes a factor from 0.001 to 1000000, not %s",
                    text_quote(text).text);
    return 0;
}

/* The plan's length is in trace time, before --speed compresses it, so it is multiplied here. */
static int parse_length(struct replay *replay, const char *text, struct reason *why)
{
    int64_t ns = 0;
    int r = option_time("for", text, &ns, why);
    double traced_ns = ceil((double)ns * replay->speed);

    if (r < 0)
        return r;
    if (traced_ns > (double)JSON_INTEGER_MAX)
        return fail(why, -ERANGE, "--for asks for more than 104 days of the traces");
    replay->plan.length_ns = (int64_t)traced_ns;
    return 0;
}

static int choose_machine(struct replay *replay, const struct invocation *invocation,
                          struct reason *why)
{
    const char *const *values = invocation->values;

    if (!values[OPTION_SIMULATE])
        return values[OPTION_IDEAL] ? fail(why, -EINVAL, "--ideal needs --simulate") : 0;
    if (invocation->socket || values[OPTION_PRIVATE] || values[OPTION_BACKEND])
        return fail(why, -EINVAL, "--simulate does not go with --socket, --private or --backend");
    replay->sim_config =
        sim_config_default(values[OPTION_IDEAL] ? &ideal_machine : &hopper_machine);
    return 0;
}

static int read_daemon_options(struct target_daemon *target, const struct invocation *invocation,
                               struct reason *why)
{
    const char *const *values = invocation->values;

    *target = (struct target_daemon){
        .named_socket = invocation->socket,
        .settings = { .backend = values[OPTION_BACKEND], .config = values[OPTION_CONFIG] },
        .always_private = values[OPTION_PRIVATE] || values[OPTION_CONFIG],
    };
    if (target->always_private && invocation->socket)
        return fail(why, -EINVAL, "--socket does not go with --private or --config");
    return target_daemon_check_backend(values[OPTION_BACKEND], why);
}

static int read_options(struct replay *replay, const struct invocation *invocation,
                        struct reason *why)
{
    const char *const *values = invocation->values;
    int r = parse_max_waiting(&replay->plan, values[OPTION_MAX_WAITING], why);

    if (r == 0)
        r = parse_speed(&replay->speed, values[OPTION_SPEED], why);
    if (r == 0)
        r = parse_length(replay, values[OPTION_FOR], why);
    for (size_t i = 0; r == 0 && i < invocation->repeat_count; i++)
        r = override_terms(NULL, invocation->repeated[i], why);
    if (r == 0)
        r = choose_machine(replay, invocation, why);
    if (r == 0)
        r = read_daemon_options(&replay->daemon, invocation, why);
    if (r == 0 && values[OPTION_POLICY])
        r = parse_policies(replay, values[OPTION_POLICY], why);
    replay->policy_count = MAX(replay->policy_count, 1);
    replay->outputs.csv_path = values[OPTION_CSV];
    if (r == 0 && values[OPTION_OUTPUT])
        r = outputs_name_traces(&replay->outputs, values[OPTION_OUTPUT], replay->policies,
                                replay->policy_count, why);
    return r < 0 ? r : outputs_check(&replay->outputs, invocation->operands, invocation->json, why);
}

static bool confines_a_queue(const struct trace *trace)
{
    for (size_t i = 0; i < trace->queue_count; i++)
        if (trace->queues[i].contract.has_mask || trace->queues[i].contract.cu_count)
            return true;
    for (size_t i = 0; i < trace->series_count; i++)
        if (trace->series[i].terms.cus || trace->series[i].terms.cu_mask)
            return true;
    return false;
}

/*
 * A queue's CU count or mask only has meaning on a device of the original size. If a trace has such
 * a queue, the simulated machine takes the size of that trace's device.
 */
static void size_machine(struct replay *replay)
{
    const struct replay_plan *plan = &replay->plan;
    const struct trace *traces = plan->source_count ? plan->sources : &plan->trace;

    for (size_t i = 0; i < MAX(plan->source_count, 1); i++) {
        if (traces[i].device_count && confines_a_queue(&traces[i])) {
            replay->traced_machine = machine_for(replay->sim_config.machine, &traces[i]);
            replay->sim_config.machine = &replay->traced_machine;
            return;
        }
    }
}

static int make_plan(struct replay *replay, const struct invocation *invocation, struct reason *why)
{
    struct replay_plan *plan = &replay->plan;
    int r;

    plan->discounts_waits = replay->sim_config.machine && !replay->sim_config.machine->ideal;
    plan->summary_only =
        replay->sim_config.machine && !replay->outputs.csv_path && !replay->outputs.trace_count;
    r = plan_load(plan, invocation->operands, invocation->operand_count, why);
    if (r == 0 && replay->sim_config.machine)
        size_machine(replay);
    if (r == 0)
        r = override_speed(plan, replay->speed, why);
    for (size_t i = 0; r == 0 && i < invocation->repeat_count; i++)
        r = override_terms(plan, invocation->repeated[i], why);
    return r < 0 ? r : plan_list_jobs(plan, why);
}

static int play_live(struct replay *replay, const char *policy, struct run *run, struct reason *why)
{
    /* Under a policy that enforces no ranks, a replay would disturb the daemon's other clients. */
    bool may_share = !policy || policy_enforces_ranks(policy_find(policy));
    struct target_daemon *daemon = &replay->daemon;
    int r = target_daemon_acquire(daemon, policy, may_share, why);
    const struct live_run live = { &replay->plan, run, daemon->socket, &replay->calibrations };

    if (r == 0)
        r = calibration_cover_trace(&replay->calibrations, daemon->socket, &replay->plan.trace, run,
                                    why);
    if (r == 0) {
        memcpy(run->policy, daemon->traits.policy, sizeof(run->policy));
        run->preemption = daemon->traits.preemption;
        run->max_blocking_ns = daemon->traits.max_blocking_ns;
        notice("replaying under policy %s, on %s gpuarbd", run->policy,
               daemon->is_private ? "a private" : "the running");
        r = live_run_play(&live, why);
    }
    target_daemon_release(daemon, r < 0);
    return r;
}

static int play_once(struct replay *replay, const char *policy, struct reason *why)
{
    const struct replay_plan *plan = &replay->plan;
    struct chains *chains = &replay->results.chains[replay->results.run_count];
    struct run *run = &replay->results.runs[replay->results.run_count++];
    int r = run_create(run, plan, why);

    run->closes_gaps = !replay->sim_config.machine;
    if (r == 0 && replay->sim_config.machine)
        r = simulate(&replay->sim_config, policy, plan, run, why);
    else if (r == 0)
        r = play_live(replay, policy, run, why);
    for (size_t i = 0; r == 0 && i < plan->trace.queue_count; i++) {
        struct queue_result *result = &run->queues[i];

        run_summarize(plan, result);
        if (replay->sim_config.machine)
            result->summary.lag.samples = 0; /* a simulation has no replayer lag */
    }
    if (r == 0)
        r = notices_give(plan, run, replay->policy_count > 1, why);
    return r < 0 ? r : chains_of_run(chains, plan, run, why);
}

static uint64_t count_outcome(const struct results *results, enum gpuarb_outcome outcome)
{
    uint64_t count = 0;

    for (size_t run = 0; run < results->run_count; run++)
        for (size_t i = 0; i < results->plan->trace.queue_count; i++)
            count += results->runs[run].queues[i].summary.outcomes[outcome];
    return count;
}

/*
 * Late and skipped jobs are ordinary results. Failed or cancelled jobs make the command fail,
 * because the trace was not fully played.
 */
static int check_outcomes(const struct results *results, struct reason *why)
{
    uint64_t failed = count_outcome(results, GPUARB_FAILED);
    uint64_t cancelled = count_outcome(results, GPUARB_CANCELLED);
    const char *were = cancelled == 1 ? "was" : "were";

    if (failed && cancelled)
        return fail(why, -EIO, "%" PRIu64 " of the jobs failed, and %" PRIu64 " %s cancelled",
                    failed, cancelled, were);
    if (cancelled)
        return fail(why, -ECANCELED, "%" PRIu64 " of the jobs %s cancelled", cancelled, were);
    return failed ? fail(why, -EIO, "%" PRIu64 " of the jobs failed", failed) : 0;
}

static int report(struct replay *replay, bool json, struct reason *why)
{
    int r = 0;

    if (json)
        results_print_json(&replay->results, stdout);
    else if (!outputs_take_stdout(&replay->outputs))
        r = results_print_text(&replay->results, stdout, why);
    if (r == 0)
        r = outputs_write(&replay->outputs, &replay->results, why);
    return r < 0 ? r : check_outcomes(&replay->results, why);
}

static void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->results.run_count; i++) {
        run_destroy(&replay->results.runs[i]);
        chains_free(&replay->results.chains[i]);
    }
    plan_free(&replay->plan);
    free(replay->calibrations.all);
    outputs_discard(&replay->outputs);
}

static int run_replay(const struct invocation *invocation, struct reason *why)
{
    struct replay replay = { .results.plan = &replay.plan };
    int r;

    if (read_options(&replay, invocation, why) < 0)
        return EXIT_USAGE;
    replay.results.simulated = replay.sim_config.machine;
    r = make_plan(&replay, invocation, why);
    if (r == 0 && replay.sim_config.machine)
        r = sim_config_load(&replay.sim_config, invocation->values[OPTION_CONFIG], why);
    else if (r == 0)
        r = live_run_check_tenants(&replay.plan.trace, why);
    if (r == 0 && !replay.sim_config.machine)
        r = target_daemon_find(&replay.daemon, why);
    if (r == 0)
        r = outputs_open(&replay.outputs, why);
    for (size_t i = 0; r == 0 && i < replay.policy_count; i++)
        r = play_once(&replay, replay.policies[i], why);
    if (r == 0)
        r = report(&replay, invocation->json, why);
    replay_free(&replay);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command replay_command = {
    .name = "replay",
    .operand = "TRACE",
    .operands = OPERANDS_SEVERAL,
    .summary = "play traces, live or simulated, and report the latencies",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl replay configs/demo.jsonl --policy off,arbiter\n"
                "  gpuarbctl replay configs/reservation.jsonl --simulate\n"
                "  gpuarbctl replay robot.jsonl --csv jobs.csv -o run.jsonl\n"
                "  gpuarbctl replay robot.jsonl train.jsonl --set camera:priority=50 --for 10s\n"
                "  gpuarbctl replay robot.jsonl --backend cpu --json\n",
    .run = run_replay,
};
