#include "client/lab/import/conversion.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

/* gpuarbd's defaults for default_timeout and max_timeout. */
#define DEFAULT_TIMEOUT_NS (10 * SEC)
#define LONGEST_TIMEOUT_NS (600 * SEC)

void import_omit(struct conversion *conversion, uint64_t count, const char *what)
{
    struct omission *omission = conversion->omissions;
    const struct omission *end = omission + conversion->omission_count;

    if (count == 0)
        return;
    while (omission < end && strcmp(omission->what, what) != 0)
        omission++;
    if (omission == conversion->omissions + OMISSIONS_MAX)
        snprintf((--omission)->what, sizeof(omission->what), "records of other kinds");
    else if (omission == end)
        snprintf(conversion->omissions[conversion->omission_count++].what, sizeof(omission->what),
                 "%s", what);
    omission->count += count;
}

void import_add_note(struct conversion *conversion, const char *format, ...)
{
    struct reason note;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(note.text, sizeof(note.text), format, arguments);
    va_end(arguments);
    text_make_plain(note.text);
    for (size_t i = 0; i < conversion->note_count; i++)
        if (strcmp(conversion->notes[i].text, note.text) == 0)
            return;
    if (conversion->note_count < NOTES_MAX)
        conversion->notes[conversion->note_count++] = note;
}

size_t import_write_queue(struct conversion *conversion, struct trace_queue queue,
                          int64_t longest_ns)
{
    const char *prefix = conversion->settings.name;
    struct imported_queue *imported = &conversion->queues[conversion->queue_count];

    if (prefix) {
        char name[2 * sizeof(queue.name)];

        snprintf(name, sizeof(name), "%s-%s", prefix, queue.name);
        snprintf(queue.name, sizeof(queue.name), "%.*s",
                 (int)text_length_within(name, NAME_MAX_BYTES), name);
    }
    if (longest_ns > DEFAULT_TIMEOUT_NS / 4)
        queue.contract.timeout_ns = MIN(4 * longest_ns, LONGEST_TIMEOUT_NS);
    if (longest_ns >= LONGEST_TIMEOUT_NS) {
        queue.contract.timeout_ns = MIN(2 * longest_ns, IMPORT_STEP_MAX_NS);
        import_add_note(
            conversion,
            "A kernel or a copy takes over %s. That cannot be simulated, and a live replay "
            "needs a --config with a larger \"max_timeout\".",
            format_duration(LONGEST_TIMEOUT_NS).text);
    }
    snprintf(imported->name, sizeof(imported->name), "%s",
             trace_writer_queue_name(&conversion->writer,
                                     trace_write_queue(&conversion->writer, &queue)));
    return conversion->queue_count++;
}

int import_check_jobs(const struct conversion *conversion, double count, struct reason *why)
{
    if ((double)conversion->totals.jobs + count > (double)conversion->settings.max_jobs)
        return fail(why, -E2BIG,
                    "%s has more jobs than the %" PRIu64 " that a replay takes: keep its start "
                    "with --for TIME",
                    conversion->input.name, conversion->settings.max_jobs);
    return 0;
}

static void count_jobs(struct totals *totals, const struct trace_series *series)
{
    uint64_t count = (uint64_t)series->count;

    totals->jobs += count;
    for (const struct trace_step *step = series->steps; step < series->steps + series->step_count;
         step++) {
        if (step->kind == TRACE_KERNEL) {
            totals->kernels += count;
            totals->kernel_ns += count * (uint64_t)step->amount;
        } else if (step->kind == TRACE_FILL) {
            totals->fills += count;
        } else {
            totals->copies += count;
        }
    }
}

int import_write_jobs(struct conversion *conversion, struct trace_series series, struct reason *why)
{
    int64_t length_ns = conversion->settings.length_ns, end_ns;
    int r;

    series.count = MAX(series.count, 1);
    if (length_ns && series.release_ns >= length_ns) {
        import_omit(conversion, (uint64_t)series.count, "jobs after the time of --for");
        return 0;
    }
    end_ns = MAX(series.release_ns + (series.count - 1) * series.every_ns,
                 MAX(series.until_ns, series.receipt.end_ns));
    if (end_ns > JSON_INTEGER_MAX)
        return fail(why, -ERANGE, "%s spans more than the 104 days that a trace can",
                    conversion->input.name);
    r = import_check_jobs(conversion, (double)series.count, why);
    if (r < 0)
        return r;
    conversion->span_ns = MAX(conversion->span_ns, end_ns);
    count_jobs(&conversion->totals, &series);
    count_jobs(&conversion->queues[series.queue].totals, &series);
    trace_write_job(&conversion->writer, &series);
    return conversion->writer.error ? trace_writer_flush(&conversion->writer, why) : 0;
}

static const struct cost *find_cost(const struct import_settings *settings, const char *name)
{
    for (size_t i = 0; name && i < settings->cost_count; i++)
        if (strcmp(settings->costs[i].name, name) == 0)
            return &settings->costs[i];
    return NULL;
}

/* The kernel is sliceable, because a real request is many kernels and can stop between them. */
int import_cost_step(struct conversion *conversion, const char *name, const char *alias,
                     struct trace_step *step, struct reason *why)
{
    const char *const names[] = { name, alias, "" };

    if (conversion->settings.has_device || conversion->settings.gap_ns != IMPORT_GAP_NS)
        import_add_note(conversion,
                        "--device and --gap were not used: the file has only arrivals.");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct cost *cost = find_cost(&conversion->settings, names[i]);

        if (cost) {
            *step = (struct trace_step){ TRACE_KERNEL, .sliceable = true, .amount = cost->ns };
            return 0;
        }
    }
    return fail(why, -EINVAL,
                "%s says when %s arrive, but not what they cost: give the GPU time of one, as in "
                "--cost 5ms",
                conversion->input.name,
                conversion->settings.cost_count ? text_quote(name).text : "requests");
}
