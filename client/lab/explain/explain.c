/* `gpuarbctl explain`: loads the jobs, chooses the queue, and explains that queue's worst job. */
#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "client/ctl/status.h"
#include "client/lab/commands.h"
#include "client/lab/explain/explanation.h"
#include "client/lab/record/recording.h"
#include "client/lab/simulator/machine.h"
#include "client/lab/trace/namesakes.h"
#include "client/lab/trace/progress.h"
#include "client/status/query.h"

#define DEFAULT_LAST "60s"

enum {
    SIMULATED_JOBS_MAX = 2000000,
};

enum {
    OPTION_TRACE,
    OPTION_LAST,
};

static const struct command_option options[] = {
    [OPTION_TRACE] = { "trace", "FILE",
                       "examine this trace, which is simulated if it has no recorded timings" },
    [OPTION_LAST] = { "last", "TIME",
                      "examine the daemon's jobs of this recent time (default: " DEFAULT_LAST ")" },
};

struct explain_request {
    const char *socket, *path, *queue;
    int64_t last_ns;
    char source[128]; /* where the jobs came from, for error messages */
};

static int read_options(struct explain_request *request, const struct invocation *invocation,
                        struct reason *why)
{
    const char *last = invocation->values[OPTION_LAST], *path = invocation->values[OPTION_TRACE];

    *request = (struct explain_request){ invocation->socket, path, .queue = invocation->operand };
    if (path && (last || invocation->socket))
        return fail(why, -EINVAL, "--trace does not go with --last or --socket");
    last = last ? last : DEFAULT_LAST;
    if (option_time("last", last, &request->last_ns, why) < 0)
        return -EINVAL;
    snprintf(request->source, sizeof(request->source), "%s%s", path ? "" : "the last ",
             !path                    ? last
             : strcmp(path, "-") == 0 ? "standard input"
                                      : path);
    return 0;
}

static int load(const struct explain_request *request, struct trace *trace, struct reason *why)
{
    int r;

    if (!request->path) {
        r = recording_fetch(request->socket, request->last_ns, trace, why);
        status_exit(r, why);
        return r;
    }
    r = strcmp(request->path, "-") == 0 ? trace_read(trace, stdin, request->source, why)
                                        : trace_load(trace, request->path, why);
    if (r == 0)
        trace_warn(trace, request->source, stderr);
    return r;
}

static int build_history(struct history *history, struct replay_plan *plan,
                         const struct explain_request *request, struct reason *why)
{
    int r;

    plan_count_jobs(plan);
    if (plan->trace.job_count == 0 || trace_has_receipts(&plan->trace))
        r = history_from_receipts(history, plan, why);
    else if (plan->trace.job_count > SIMULATED_JOBS_MAX)
        r = fail(why, -E2BIG, "a trace with no receipts may have %d jobs, and %s has %" PRIu64,
                 SIMULATED_JOBS_MAX, request->source, plan->trace.job_count);
    else
        r = history_from_simulation(history, plan, plan->trace.header.policy,
                                    may_have_time_slices(trace_device_of(&plan->trace, 0)), why);
    if (r == 0 && history->count == 0)
        return fail(why, -ENODATA, "no job ran to its end in %s", request->source);
    return r;
}

/* A word for the daemon's queue is an id if one matches. Of namesakes, the newest is meant. */
static size_t find_named(const struct trace *trace, const struct explain_request *request)
{
    const char *word = request->queue;
    const struct trace_queue *queue = trace_find_queue(trace, word);

    for (size_t i = trace->queue_count; !request->path && target_is_id(word) && i-- > 0;)
        if (trace->queues[i].daemon_id == strtoull(word, NULL, 10) && trace->queues[i].job_count)
            return i;
    queue = queue ? namesakes_newest(trace, queue) : namesakes_find_number_one(trace, word);
    return queue ? (size_t)(queue - trace->queues) : NO_QUEUE;
}

static int find_target(struct explanation *found, const struct explain_request *request,
                       struct reason *why)
{
    const Gpuarb__Status *status = NULL;
    struct arena arena = { 0 };
    int r = request->path ? 0 : query_status(request->socket, &arena, &status, why);

    if (r == 0)
        found->target = target_of(found->history->trace, found->queue, status);
    arena_free(&arena);
    return r;
}

/* Orders jobs by how likely the user is to be asking about them. */
static bool is_more_pressing(const struct history *history, const struct past_job *a,
                             const struct past_job *b)
{
    int32_t first = past_job_rank(history, a).priority, second = past_job_rank(history, b).priority;

    /* A policy that ranks nothing leaves the priorities as the best sign of what matters. */
    if (!policy_enforces_ranks(history_policy(history))) {
        first = (int32_t)past_job_priority(history->trace, a);
        second = (int32_t)past_job_priority(history->trace, b);
    }
    if (past_job_missed(a) != past_job_missed(b))
        return past_job_missed(a);
    if (first != second)
        return first > second;
    return a->start_ns - a->release_ns > b->start_ns - b->release_ns;
}

static size_t find_most_pressing(const struct history *history)
{
    const struct past_job *chosen = history->jobs;

    for (size_t i = 1; i < history->count; i++)
        if (is_more_pressing(history, &history->jobs[i], chosen))
            chosen = &history->jobs[i];
    return chosen->series->queue;
}

static int fail_no_jobs(const struct trace *trace, const char *name, const char *source,
                        struct reason *why)
{
    struct guess guess = { .word = name };

    for (size_t i = 0; i < trace->queue_count; i++)
        if (strcmp(trace->queues[i].name, name) != 0)
            guess_consider(&guess, trace->queues[i].name);
    reason_set(why, "no job of queue %s ran to its end in %s", text_quote(name).text, source);
    if (guess.best)
        reason_set(why, "%s: did you mean %s?", why->text, guess.best);
    return -ENOENT;
}

static int explain(struct explanation *found, const struct explain_request *request,
                   struct reason *why)
{
    const struct history *history = found->history;
    const struct past_job *worst;
    struct queue_stats *stats = calloc(history->trace->queue_count, sizeof(*stats));
    struct experiment experiment;
    int r = stats ? history_stats(history, false, stats, why) : fail_no_memory(why);

    found->queue =
        request->queue ? find_named(history->trace, request) : find_most_pressing(history);
    if (r == 0 && found->queue != NO_QUEUE)
        found->stats = stats[found->queue];
    free(stats);
    if (r < 0)
        return r;
    worst = found->stats.worst;
    if (!worst)
        return fail_no_jobs(history->trace, request->queue ? request->queue : "", request->source,
                            why);
    experiment = experiment_around(history, worst);
    r = find_target(found, request, why);
    if (r == 0)
        r = breakdown_compute(&found->breakdown, history, worst, why);
    return r < 0 ? r : advice_find(&found->advice, &experiment, worst, &found->breakdown, why);
}

/*
 * Hints that a file name belongs after --trace. The hint follows only a failure, because a real
 * queue is often named after a script in the current folder.
 */
static void hint_at_trace(const struct explain_request *request)
{
    const char *name = request->queue;

    if (!request->path && name && strchr(name, '.') && access(name, R_OK) == 0)
        notice("%s is taken as a queue; for a trace, use --trace", text_quote(name).text);
}

/* Each simulation needs the memory that the last freed, so the kernel should not get it back. */
static void keep_freed_memory(void)
{
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_THRESHOLD, 32 << 20); /* the most that glibc allows */
}

static int run_explain(const struct invocation *invocation, struct reason *why)
{
    struct history history = { 0 };
    struct explanation explanation = { .history = &history };
    struct replay_plan plan = { 0 };
    struct explain_request request;
    int r;

    if (read_options(&request, invocation, why) < 0)
        return EXIT_USAGE;
    r = load(&request, &plan.trace, why);
    keep_freed_memory();
    progress_begin("analysing");
    if (r == 0)
        r = build_history(&history, &plan, &request, why);
    if (r == 0)
        r = explain(&explanation, &request, why);
    progress_end();
    if (r == 0)
        (invocation->json ? explanation_print_json : explanation_print_text)(&explanation, stdout);
    else
        hint_at_trace(&request);
    free(explanation.breakdown.waits);
    free(history.jobs);
    plan_free(&plan);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command explain_command = {
    .name = "explain",
    .operand = "QUEUE",
    .operands = OPERANDS_OPTIONAL,
    .summary = "show where a queue's worst job spent its time, and what would help",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl explain camera\n"
                "  gpuarbctl explain --last 5s\n"
                "  gpuarbctl explain camera --trace robot.jsonl --json\n",
    .run = run_explain,
};
