/* `gpuarbctl replay`: its options, and the order of its work. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "client/ctl/command.h"
#include "client/ctl/replay/results.h"
#include "client/ctl/replay/venue.h"
#include "client/ctl/simulator/simulate.h"

enum {
    JOBS_MAX = 20000000,
    DEFAULT_MAX_WAITING = 32768, /* half of a tenant's default quota */
};

enum {
    OPTION_SIMULATE,
    OPTION_IDEAL,
    OPTION_POLICY,
    OPTION_CSV,
    OPTION_BACKEND,
    OPTION_PRIVATE,
    OPTION_CONFIG,
    OPTION_MAX_WAITING,
};

static const struct command_option options[] = {
    [OPTION_SIMULATE] = { "simulate", NULL, "play on a model of a GPU, with no daemon" },
    [OPTION_IDEAL] = { "ideal", NULL, "with --simulate: a machine with no overheads" },
    [OPTION_POLICY] = { "policy", "LIST",
                        "arbiter, fifo or off; several, with commas, to compare" },
    [OPTION_CSV] = { "csv", "FILE", "write a row for each job (-: in place of the summary)" },
    [OPTION_BACKEND] = { "backend", "NAME", "auto, hip, cuda or cpu" },
    [OPTION_PRIVATE] = { "private", NULL, "start a private gpuarbd even if one is running" },
    [OPTION_CONFIG] = { "config", "FILE", "gpuarbd's config; live, it implies --private" },
    [OPTION_MAX_WAITING] = { "max-waiting", "N", "keep at most N jobs in the daemon (32768)" },
};

struct replay {
    const char *policies[RUNS_MAX]; /* one NULL for whichever the daemon has */
    size_t policy_count;
    const char *csv_path;
    FILE *csv;
    struct venue venue;
    struct scenario scenario; /* it has a machine if the replay is simulated */
    struct plan plan;
    struct results results;
};

/* The choice that is the first length bytes of text, or NULL. */
static const char *choose(const char *const *choices, const char *text, size_t length)
{
    while (*choices && (strlen(*choices) != length || memcmp(*choices, text, length) != 0))
        choices++;
    return *choices;
}

static int parse_policies(struct replay *replay, const char *list, struct reason *why)
{
    static const char *const policies[] = { "arbiter", "fifo", "off", NULL };

    for (const char *at = list;; at++) {
        const char *policy = choose(policies, at, strcspn(at, ","));

        if (!policy)
            return fail(why, -EINVAL, "--policy takes arbiter, fifo or off, or a list, not %s",
                        text_quote(list).text);
        if (replay->policy_count == RUNS_MAX)
            return fail(why, -EINVAL, "--policy takes a list of at most %d", RUNS_MAX);
        replay->policies[replay->policy_count++] = policy;
        at += strlen(policy);
        if (!*at)
            return 0;
    }
}

static int parse_max_waiting(struct plan *plan, const char *text, struct reason *why)
{
    plan->max_waiting = text ? strtoull(text, NULL, 10) : DEFAULT_MAX_WAITING;
    if (text && (plan->max_waiting == 0 || text[strspn(text, "0123456789")]))
        return fail(why, -EINVAL, "--max-waiting takes a number above 0, not %s",
                    text_quote(text).text);
    return 0;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int choose_machine(struct replay *replay, const struct invocation *invocation,
                          struct reason *why)
{
    const char *const *values = invocation->values;

    if (!values[OPTION_SIMULATE])
        return values[OPTION_IDEAL] ? fail(why, -EINVAL, "--ideal needs --simulate") : 0;
    if (invocation->socket || values[OPTION_PRIVATE] || values[OPTION_BACKEND])
        return fail(why, -EINVAL, "--simulate does not go with --socket, --private or --backend");
    replay->scenario = scenario_on(values[OPTION_IDEAL] ? &ideal_machine : &hopper_machine);
    return 0;
}

static int read_options(struct replay *replay, const struct invocation *invocation,
                        struct reason *why)
{
    static const char *const backends[] = { "auto", "hip", "cuda", "cpu", NULL };
    const char *const *values = invocation->values;
    const char *backend = values[OPTION_BACKEND], *csv = values[OPTION_CSV];
    int r = parse_max_waiting(&replay->plan, values[OPTION_MAX_WAITING], why);

    if (r == 0)
        r = choose_machine(replay, invocation, why);
    replay->csv_path = csv;
    replay->venue = (struct venue){
        .socket = invocation->socket,
        .settings = { .backend = backend, .config = values[OPTION_CONFIG] },
        .always_private = values[OPTION_PRIVATE] || values[OPTION_CONFIG],
    };
    if (replay->venue.always_private && invocation->socket)
        return fail(why, -EINVAL, "--socket does not go with --private or --config");
    if (backend && !choose(backends, backend, strlen(backend)))
        return fail(why, -EINVAL, "--backend takes auto, hip, cuda or cpu, not %s",
                    text_quote(backend).text);
    if (csv && strcmp(csv, "-") == 0 && invocation->json)
        return fail(why, -EINVAL, "--csv - and --json cannot share standard output");
    if (csv && same_file(csv, invocation->operand))
        return fail(why, -EINVAL, "--csv would overwrite the trace");
    if (r == 0 && values[OPTION_POLICY])
        return parse_policies(replay, values[OPTION_POLICY], why);
    replay->policy_count = 1;
    return r;
}

static int load_plan(struct plan *plan, const char *path, struct reason *why)
{
    struct trace *trace = &plan->trace;
    int r = strcmp(path, "-") == 0 ? trace_read(trace, stdin, "standard input", why)
                                   : trace_load(trace, path, why);

    if (r < 0)
        return r;
    if (trace->passed_over)
        notice("passed over %zu record%s, first at %s", trace->passed_over,
               trace->passed_over == 1 ? "" : "s", trace->first_passed_over.text);
    if (trace->job_count == 0)
        return fail(why, -EINVAL, "%s has no jobs", path);
    if (trace->job_count > JOBS_MAX)
        return fail(why, -E2BIG, "a replay takes at most %d jobs, and there are %" PRIu64 " in %s",
                    JOBS_MAX, trace->job_count, path);
    return plan_list_jobs(plan, why);
}

/* Opened first and emptied last: a bad path wastes no run, and a failed run no earlier results. */
static int open_csv(struct replay *replay, struct reason *why)
{
    if (!replay->csv_path)
        return 0;
    replay->csv = strcmp(replay->csv_path, "-") == 0 ? stdout : fopen(replay->csv_path, "ae");
    return replay->csv ? 0 : fail_errno(why, "cannot write %s", replay->csv_path);
}

static int write_csv(struct replay *replay, struct reason *why)
{
    /* EINVAL: a pipe or a device, which has nothing to empty. */
    if (replay->csv != stdout && ftruncate(fileno(replay->csv), 0) < 0 && errno != EINVAL)
        return fail_errno(why, "cannot write %s", replay->csv_path);
    results_print_csv(&replay->results, replay->csv);
    if (fflush(replay->csv) != 0 || ferror(replay->csv))
        return fail_errno(why, "cannot write %s", replay->csv_path);
    return 0;
}

static void give_notices(const char *name, const struct queue_result *result,
                         const struct summary *summary)
{
    if (result->granted.warning[0])
        notice("queue \"%s\": %s", name, result->granted.warning);
    if (summary->held_back)
        notice("queue \"%s\": %" PRIu64 " jobs waited in the replayer, because of --max-waiting",
               name, summary->held_back);
    if (result->first_failure.text[0])
        notice("queue \"%s\": %s", name, result->first_failure.text);
}

static int play_once(struct replay *replay, const char *policy, struct reason *why)
{
    const struct plan *plan = &replay->plan;
    struct results *results = &replay->results;
    struct summary *summaries = calloc(plan->trace.queue_count, sizeof(*summaries));
    struct run *run = &results->runs[results->run_count];
    int r;

    results->summaries[results->run_count++] = summaries;
    r = summaries ? run_create(run, plan, why) : fail_no_memory(why);
    if (r == 0 && replay->scenario.machine)
        r = simulate(&replay->scenario, policy, plan, run, why);
    else if (r == 0)
        r = venue_play(&replay->venue, policy, plan, run, why);
    for (size_t i = 0; r == 0 && i < plan->trace.queue_count; i++) {
        const struct trace_queue *queue = &plan->trace.queues[i];

        r = summarise(&summaries[i], plan->jobs[i], run->queues[i].jobs, queue->job_count, why);
        if (replay->scenario.machine)
            summaries[i].lag.samples = 0; /* there is no replayer to lag */
        give_notices(queue->name, &run->queues[i], &summaries[i]);
    }
    return r;
}

/* Late and skipped jobs are findings. Failed ones mean that the trace was not played. */
static int check_outcomes(const struct results *results, struct reason *why)
{
    uint64_t failed = 0;

    for (size_t run = 0; run < results->run_count; run++)
        for (size_t i = 0; i < results->plan->trace.queue_count; i++)
            failed += results->summaries[run][i].outcomes[GPUARB_FAILED] +
                      results->summaries[run][i].outcomes[GPUARB_CANCELLED];
    return failed ? fail(why, -EIO, "%" PRIu64 " of the jobs failed", failed) : 0;
}

static int report(struct replay *replay, bool json, struct reason *why)
{
    int r = 0;

    if (json)
        results_print_json(&replay->results, stdout);
    else if (replay->csv != stdout)
        r = results_print_text(&replay->results, stdout, why);
    if (r == 0 && replay->csv)
        r = write_csv(replay, why);
    return r < 0 ? r : check_outcomes(&replay->results, why);
}

static void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->results.run_count; i++) {
        run_destroy(&replay->results.runs[i]);
        free(replay->results.summaries[i]);
    }
    plan_free(&replay->plan);
    venue_close(&replay->venue);
    if (replay->csv && replay->csv != stdout)
        fclose(replay->csv);
}

static int run_replay(const struct invocation *invocation, struct reason *why)
{
    struct replay replay = { .results.plan = &replay.plan };
    int r;

    if (read_options(&replay, invocation, why) < 0)
        return EXIT_USAGE;
    r = load_plan(&replay.plan, invocation->operand, why);
    if (r == 0 && replay.scenario.machine)
        r = scenario_configure(&replay.scenario, invocation->values[OPTION_CONFIG], why);
    else if (r == 0)
        r = venue_open(&replay.venue, &replay.plan.trace, why);
    if (r == 0)
        r = open_csv(&replay, why);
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
    .summary = "play a trace, live or simulated, and report the latencies",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl replay configs/demo.jsonl --policy off,arbiter\n"
                "  gpuarbctl replay configs/reservation.jsonl --simulate\n"
                "  gpuarbctl replay robot.jsonl --csv jobs.csv\n"
                "  gpuarbctl replay robot.jsonl --backend cpu --json\n",
    .run = run_replay,
};
