#include "client/lab/import/arrivals.h"

#include "client/lab/import/number.h"
#include "client/lab/import/scan.h"

int arrivals_write(struct conversion *conversion, struct sorter *arrivals, struct reason *why)
{
    const struct trace_queue queue = { .name = "requests" };
    struct trace_step step;
    struct trace_series job = { .steps = &step, .step_count = 1 };
    int64_t first_ns = 0, ns = 0;
    int r = import_cost_step(conversion, queue.name, NULL, &step, why);

    if (r < 0)
        return r;
    if (conversion->settings.cost_count > 1)
        return fail(why, -EINVAL, "%s has no tasks, so --cost takes one time",
                    conversion->input.name);
    job.queue = import_write_queue(conversion, queue, step.amount);
    import_add_note(conversion, "Every request has the same cost: its token counts were not used.");
    while ((r = sorter_take(arrivals, &ns, why)) > 0) {
        if (conversion->totals.jobs == 0)
            first_ns = ns;
        job.release_ns = ns - first_ns;
        r = import_write_jobs(conversion, job, why);
        if (r < 0)
            return r;
    }
    return r;
}

static int parse_request(struct scan *scan, void *request)
{
    int r = scan_value(scan, request);

    return r < 0 ? r : 1;
}

static int read_requests(struct input *input, struct sorter *arrivals, struct reason *why)
{
    struct text_span request;
    struct scan scan = { 0 };
    struct number time;
    bool malformed;
    int r;

    while ((r = scan_input(&scan, input, parse_request, &request, &malformed, why)) > 0) {
        if (number_read(scan_find(request, "timestamp"), MSEC, &time) < 0)
            return fail_at(input, request.text, why, -EINVAL, "\"timestamp\" is not a number");
        r = sorter_add(arrivals, &time.value, why);
        if (r < 0)
            return r;
    }
    if (malformed && input->at + strspn(input->at, " \t\r\n") == input->end)
        return 0;
    return malformed ? scan_explain(&scan, input, r, why) : r;
}

int arrivals_read_mooncake(struct conversion *conversion, struct reason *why)
{
    struct sorter arrivals = SORTER_OF(int64_t, compare_times);
    int r = read_requests(&conversion->input, &arrivals, why);

    conversion->format = "mooncake";
    conversion->format_title = "a Mooncake arrival trace";
    if (r == 0)
        r = arrivals_write(conversion, &arrivals, why);
    sorter_free(&arrivals);
    return r;
}
