#include "client/lab/report/runs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/ctl/command.h"
#include "client/lab/playback/results.h"
#include "client/lab/simulator/simulate.h"
#include "client/lab/trace/budget.h"

enum {
    ITEMS_MAX = 10000000, /* jobs and blocks: a browser's tab holds about this many */
};

const struct trace_step *report_longest_kernel(const struct trace_series *series)
{
    const struct trace_step *longest = NULL;

    for (size_t i = 0; i < series->step_count; i++) {
        const struct trace_step *step = &series->steps[i];

        if (step->kind == TRACE_KERNEL && (!longest || step->amount > longest->amount))
            longest = step;
    }
    return longest;
}

int64_t report_job_end(const struct trace_job *job)
{
    const struct trace_receipt *receipt = &job->series->receipt;
    int64_t end_ns = receipt->end_ns;

    if (end_ns == TRACE_UNKNOWN)
        end_ns = receipt->outcome == TRACE_SKIPPED ? job->deadline_ns : receipt->start_ns;
    return MAX(end_ns, job->release_ns);
}

/* For a device that the trace does not describe, uses the queue's device number. A UUID gives 0. */
uint32_t report_device_index(const struct trace *trace, size_t queue)
{
    const struct trace_device *device = trace_device_of(trace, queue);
    const char *text = trace->queues[queue].device;

    if (device)
        return device->index;
    return text[strspn(text, "0123456789")] ? 0 : (uint32_t)strtoul(text, NULL, 10);
}

static int by_place(const void *left, const void *right)
{
    const struct placed_block *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->block->cu != b->block->cu)
        return a->block->cu < b->block->cu ? -1 : 1;
    return (a->block->start_ns > b->block->start_ns) - (a->block->start_ns < b->block->start_ns);
}

static void charge_budget(struct report_run *run, size_t index)
{
    const struct trace_queue *queue = &run->trace.queues[index];
    struct budget_meter meter = { 0 };

    for (size_t i = 0; queue->contract.budget_ns && i < queue->job_count; i++) {
        const struct trace_job *job = &run->jobs[index][i];
        const struct own_time own = own_time_of(&run->trace, job->series);

        if (job->series->receipt.outcome && job->series->receipt.start_ns != TRACE_UNKNOWN)
            run->over_budget[job->series - run->trace.series] =
                budget_charge(&meter, &queue->contract, job->release_ns, report_job_end(job),
                              own.kernels_ns + own.transfers_ns) > 0;
    }
}

static int sort_jobs_and_blocks(struct report_run *run, struct reason *why)
{
    struct placed_block *next = calloc(run->block_count + 1, sizeof(*next));

    run->blocks = next;
    run->jobs = trace_list_jobs(&run->trace);
    run->over_budget = calloc(run->trace.series_count + 1, sizeof(*run->over_budget));
    if (!next || !run->jobs || !run->over_budget)
        return fail_no_memory(why);
    for (size_t i = 0; i < run->trace.queue_count; i++)
        charge_budget(run, i);
    for (size_t i = 0; i < run->trace.launch_count; i++) {
        const struct trace_launch *launch = &run->trace.launches[i];
        uint32_t device = report_device_index(&run->trace, launch->queue);

        for (size_t n = 0; n < launch->block_count; n++)
            *next++ = (struct placed_block){ &launch->blocks[n], launch, device };
    }
    qsort(run->blocks, run->block_count, sizeof(*run->blocks), by_place);
    return own_time_list_gaps(&run->trace, run->jobs, &run->gaps, &run->gap_count, why);
}

static int read_back(const struct results *results, struct trace *played, struct reason *why)
{
    FILE *file = tmpfile();
    int r;

    if (!file)
        return fail_errno(why, "cannot make a temporary file");
    r = results_print_trace(results, 0, file, why);
    if (r == 0 && fseek(file, 0, SEEK_SET) < 0)
        r = fail_errno(why, "cannot read a temporary file");
    if (r == 0)
        r = trace_read(played, file, "its simulation", why);
    fclose(file);
    return r;
}

/* Replaces a trace that has no results with what `replay --simulate -o` would write, if possible.
 */
static void simulate_run(struct report_run *run, const char *name)
{
    const struct sim_config config = sim_config_default(&hopper_machine);
    struct replay_plan plan = { .trace = run->trace };
    struct results results = { .plan = &plan, .run_count = 1, .simulated = true };
    struct trace played;
    struct reason why;

    run->forecast = simulate_trace(&config, NULL, &plan, results.runs, &why) == 0 &&
                    read_back(&results, &played, &why) == 0;
    run_destroy(results.runs);
    plan_free_lists(&plan);
    if (!run->forecast) {
        notice("%s has no results, and cannot be simulated: %s", name, why.text);
        return;
    }
    trace_free(&run->trace);
    run->trace = played;
    notice("%s has no results, so it was simulated; `replay -o` gives real ones", name);
}

/* A trace that names no policy is taken to come from the default policy. */
static bool had_ranks(const struct trace *trace)
{
    const char *name = trace->header.policy;
    const struct policy *policy = name ? policy_find(name) : policy_table[0];

    return policy && policy_enforces_ranks(policy);
}

static int load_run(struct trace_report *report, const char *path, struct reason *why)
{
    struct report_run *run = &report->runs[report->run_count];
    struct trace *trace = &run->trace;
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    int r = piped ? trace_read(trace, stdin, name, why) : trace_load(trace, path, why);
    uint64_t items;

    if (r < 0)
        return r;
    report->run_count++;
    run->file = basename(name);
    trace_warn(trace, name, stderr);
    for (size_t i = 0; i < trace->launch_count; i++)
        run->block_count += trace->launches[i].block_count;
    if (trace->job_count == 0 && run->block_count == 0)
        return fail(why, -EINVAL, "%s has no jobs", name);

    items = report->job_count + report->block_count + trace->job_count + run->block_count;
    if (items > ITEMS_MAX)
        return fail(why, -E2BIG,
                    "a report takes at most %d jobs and blocks, and %s makes it %" PRIu64,
                    ITEMS_MAX, name, items);
    if (!trace_has_receipts(trace) && trace->launch_count == 0)
        simulate_run(run, name);
    run->ranked = had_ranks(trace);
    report->job_count += trace->job_count;
    report->block_count += run->block_count;
    r = chains_of_trace(&run->chains, trace, why);
    return r < 0 ? r : sort_jobs_and_blocks(run, why);
}

/* Naming the runs. */

enum name_source {
    BY_POLICY,
    BY_TITLE,
    BY_FILE,
};

static const char *name_of(const struct report_run *run, enum name_source source)
{
    const char *names[] = { run->trace.header.policy, run->trace.header.title, run->file };

    return names[source];
}

static bool tells_apart(const struct trace_report *report, enum name_source source)
{
    for (size_t i = 0; i < report->run_count; i++) {
        if (!name_of(&report->runs[i], source))
            return false;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(name_of(&report->runs[i], source),
                       name_of(&report->runs[earlier], source)) == 0)
                return false;
    }
    return true;
}

static void name_runs(struct trace_report *report)
{
    enum name_source source = BY_FILE;
    bool numbered;

    if (report->run_count > 1 && tells_apart(report, BY_POLICY))
        source = BY_POLICY;
    else if (tells_apart(report, BY_TITLE))
        source = BY_TITLE;
    numbered = !tells_apart(report, source);
    for (size_t i = 0; i < report->run_count; i++) {
        struct report_run *run = &report->runs[i];

        if (numbered)
            snprintf(run->name, sizeof(run->name), "%zu: %s", i + 1, name_of(run, source));
        else
            snprintf(run->name, sizeof(run->name), "%s", name_of(run, source));
        text_make_plain(run->name);
    }
}

int report_load(struct trace_report *report, char *const *paths, size_t count, struct reason *why)
{
    int r = 0;

    *report = (struct trace_report){ .runs = calloc(count, sizeof(*report->runs)) };
    if (!report->runs)
        return fail_no_memory(why);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = load_run(report, paths[i], why);
    if (r == 0)
        name_runs(report);
    return r;
}

void report_free(struct trace_report *report)
{
    for (size_t i = 0; i < report->run_count; i++) {
        struct report_run *run = &report->runs[i];

        free(run->jobs);
        free(run->over_budget);
        free(run->blocks);
        free(run->gaps);
        chains_free(&run->chains);
        trace_free(&run->trace);
    }
    free(report->runs);
}
