#include <inttypes.h>

#include "base/units.h"
#include "client/ctl/table.h"
#include "client/lab/playback/results.h"

enum {
    FIGURES = 11,
};

/* The figures of a queue. They are columns for a single run, and rows when runs are compared. */
static const struct figure {
    struct column column;
    const char *label;
} figures[FIGURES] = {
    { { "JOBS", .right = true }, "jobs" },
    { { "p50", .right = true, .group = "LATENCY" }, "latency p50" },
    { { "p99", .right = true, .group = "LATENCY" }, "latency p99" },
    { { "max", .right = true, .group = "LATENCY" }, "latency max" },
    { { "MISSES", .right = true }, "misses" },
    { { "SKIPPED", .right = true }, "skipped" },
    { { "CANCELLED", .right = true, .optional = true }, "cancelled" },
    { { "FAILED", .right = true, .optional = true }, "failed" },
    { { "JOBS/S", .right = true }, "throughput, jobs/s" },
    { { "p99", .right = true, .optional = true, .group = "REPLAYER LAG" }, "replayer lag p99" },
    { { "max", .right = true, .optional = true, .group = "REPLAYER LAG" }, "replayer lag max" },
};

static struct quantity_text count_text(uint64_t count, bool shown)
{
    struct quantity_text result = { "" };

    if (shown)
        snprintf(result.text, sizeof(result.text), "%" PRIu64, count);
    return result;
}

static struct quantity_text rate_text(double rate)
{
    struct quantity_text result;

    snprintf(result.text, sizeof(result.text), "%.*f", (rate < 999.95) + (rate < 9.995), rate);
    return result;
}

/* Returns empty text if the figure does not apply to the queue. */
static struct quantity_text figure_text(const struct results *results, size_t run, size_t queue,
                                        size_t figure)
{
    const struct summary *summary = &results->runs[run].queues[queue].summary;
    uint64_t failed = summary->outcomes[GPUARB_FAILED];
    uint64_t cancelled = summary->outcomes[GPUARB_CANCELLED];
    uint64_t skipped = summary->outcomes[GPUARB_SKIPPED];
    const struct quantity_text texts[FIGURES] = {
        count_text(summary->jobs, true),
        quantile_text(&summary->latency, summary->latency.p50_ns),
        quantile_text(&summary->latency, summary->latency.p99_ns),
        quantile_text(&summary->latency, summary->latency.max_ns),
        count_text(summary->misses, summary->has_deadlines),
        count_text(skipped, skipped || results->plan->trace.queues[queue].contract.skip_late),
        count_text(cancelled, cancelled > 0),
        count_text(failed, failed > 0),
        rate_text(summary->jobs_per_s),
        quantile_text(&summary->lag, summary->lag.p99_ns),
        quantile_text(&summary->lag, summary->lag.max_ns),
    };

    return texts[figure];
}

static int print_one_run(const struct results *results, FILE *out, struct reason *why)
{
    const struct trace *trace = &results->plan->trace;
    struct column columns[2 + FIGURES] = { { .heading = "QUEUE" }, { .heading = "POLICY" } };
    struct table table = TABLE_OF(columns);

    for (size_t figure = 0; figure < FIGURES; figure++)
        columns[2 + figure] = figures[figure].column;
    for (size_t queue = 0; queue < trace->queue_count; queue++) {
        table_add(&table, "%s", trace->queues[queue].name);
        table_add(&table, "%s", results->runs[0].policy);
        for (size_t figure = 0; figure < FIGURES; figure++)
            table_add(&table, "%s", figure_text(results, 0, queue, figure).text);
    }
    return table_print(&table, out, why);
}

static bool applies(const struct results *results, size_t queue, size_t figure)
{
    for (size_t run = 0; run < results->run_count; run++)
        if (figure_text(results, run, queue, figure).text[0])
            return true;
    return false;
}

static int print_side_by_side(const struct results *results, FILE *out, struct reason *why)
{
    const struct trace *trace = &results->plan->trace;
    struct column columns[2 + RUNS_MAX] = { { .heading = "QUEUE" }, { .heading = "" } };
    struct table table = { .columns = columns, .column_count = 2 + results->run_count };

    for (size_t run = 0; run < results->run_count; run++)
        columns[2 + run] = (struct column){ results->runs[run].policy, true, .group = "POLICY" };
    for (size_t queue = 0; queue < trace->queue_count; queue++) {
        for (size_t figure = 0; figure < FIGURES; figure++) {
            if (!applies(results, queue, figure))
                continue;
            table_add(&table, "%s", figure == 0 ? trace->queues[queue].name : " ");
            table_add(&table, "%s", figures[figure].label);
            for (size_t run = 0; run < results->run_count; run++)
                table_add(&table, "%9s", figure_text(results, run, queue, figure).text);
        }
    }
    return table_print(&table, out, why);
}

int results_print_text(const struct results *results, FILE *out, struct reason *why)
{
    struct labelled_chains chains[RUNS_MAX];
    int r = results->run_count == 1 ? print_one_run(results, out, why)
                                    : print_side_by_side(results, out, why);

    for (size_t run = 0; run < results->run_count; run++)
        chains[run] = (struct labelled_chains){ results->runs[run].policy, &results->plan->trace,
                                                &results->chains[run] };
    return r < 0 ? r : chains_print(chains, results->run_count, "POLICY", out, why);
}
