/* The `report` row times how long the page for a million jobs takes to write, and to open. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lab/trace/writer.h"
#include "tests/bench/rows.h"

enum {
    PAGE_JOBS = 1000000,
    PAGE_QUEUES = 4,
};

struct path {
    char text[PATH_MAX];
};

static struct path page_path(const char *flag, const char *suffix)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s%s/bench/page.%s", flag, bench.build, suffix);
    return path;
}

/* Times are random, as in a real recording, so that the page does not compress unusually well. */
static void put_job(struct trace_writer *writer, size_t number, unsigned short *seed)
{
    const int64_t deadline_ns = 210 * USEC;
    struct trace_step step = { TRACE_KERNEL, .count = 4,
                               .amount = 20 * USEC + nrand48(seed) % 9999 };
    struct trace_series job = {
        .queue = number % PAGE_QUEUES,
        .release_ns = (int64_t)number * 100 * USEC + nrand48(seed) % (50 * USEC),
        .terms.deadline_ns = deadline_ns,
        .steps = &step,
        .step_count = 1,
    };
    struct trace_receipt *receipt = &job.receipt;

    receipt->held_by = job.queue ? "queue 0" : NULL;
    receipt->held_ns = job.queue ? nrand48(seed) % (100 * USEC) : 0;
    receipt->kernels_ns = step.count * step.amount;
    receipt->grant_ns = receipt->start_ns = job.release_ns + nrand48(seed) % (100 * USEC);
    receipt->end_ns = receipt->start_ns + receipt->kernels_ns + receipt->held_ns;
    receipt->outcome = receipt->end_ns > job.release_ns + deadline_ns ? TRACE_LATE : TRACE_OK;
    trace_write_job(writer, &job);
}

static int write_trace(const char *path, struct reason *why)
{
    unsigned short seed[3] = { 1, 2, 3 };
    struct trace_writer writer;
    int r = trace_writer_open(&writer, path, &(struct trace_header){ .origin = "record" }, why);

    if (r < 0)
        return r;
    for (int i = 0; i < PAGE_QUEUES; i++) {
        struct trace_queue queue = { .contract.priority = -i };

        snprintf(queue.name, sizeof(queue.name), "queue %d", i);
        trace_write_queue(&writer, &queue);
    }
    for (size_t i = 0; i < PAGE_JOBS; i++)
        put_job(&writer, i, seed);
    return trace_writer_close(&writer, why);
}

/* The command must print `proof`, or else a quick failure would count as a good time. */
static int time_command(const char *const *command, const char *proof, double *seconds,
                        struct reason *why)
{
    int64_t began = clock_now();
    char *printed = NULL;
    int r = tool_read(command, &printed, why);

    if (r == 0 && !strstr(printed, proof))
        r = fail(why, -EPROTO, "%s did not print \"%s\"", command[0], proof);
    if (r == 0)
        *seconds = (double)(clock_now() - began) / SEC;
    free(printed);
    return r;
}

static int time_writing(double *seconds, struct reason *why)
{
    struct path trace = page_path("", "jsonl"), page = page_path("", "html"), program;
    const char *const command[] = { program.text, "report", trace.text, "-o", page.text, NULL };
    int r = write_trace(trace.text, why);

    snprintf(program.text, sizeof(program.text), "%s/bin/gpuarbctl", bench.build);
    if (r == 0)
        r = time_command(command, "1000000 jobs", seconds, why);
    unlink(trace.text);
    return r;
}

/* Times the browser from its start to its exit, including a screenshot of the page. */
static int time_opening(double *seconds, struct reason *why)
{
    struct path page = page_path("", "html"), screenshot = page_path("--screenshot=", "png");
    const char *const command[] = {
        "chromium-headless-shell",
        "--disable-gpu",
        "--disable-background-networking",
        "--window-size=1280,1000",
        "--dump-dom",
        screenshot.text,
        page.text,
        geteuid() == 0 ? "--no-sandbox" : NULL, /* Chromium needs this as root */
        NULL,
    };

    setenv("DBUS_SYSTEM_BUS_ADDRESS", "disabled:", 1);
    setenv("DBUS_SESSION_BUS_ADDRESS", "disabled:", 1);
    return time_command(command, "of 250,000 deadlines</h1>", seconds, why);
}

void measure_report_row(void)
{
    double writing = NAN, opening = NAN;
    struct reason why;
    int r = time_writing(&writing, &why);

    if (r < 0) {
        report_failure("write", &why);
        return;
    }
    report_figure((struct figure){ "a million jobs", "write", "s", writing, .baseline = NAN });
    r = time_opening(&opening, &why);
    if (r == -ENOENT)
        report_skip(why.text);
    else if (r < 0)
        report_failure("open", &why);
    else
        report_figure((struct figure){ "a million jobs", "open", "s", opening, NAN,
                                       (struct goal){ .at_most = 3, .absolute = true } });
}
