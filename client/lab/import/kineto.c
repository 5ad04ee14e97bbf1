#include "client/lab/import/kineto.h"

#include <inttypes.h>

#include "base/text.h"
#include "client/lab/import/number.h"

struct kineto_event {
    const char *start;
    struct text_span phase, category, name, pid, tid, ts, dur, args;
};

/*
 * GPU work, or a runtime call that may have launched some. Sorting these by correlation id puts
 * each call just before its work.
 */
struct correlated {
    int64_t correlation;
    struct activity activity; /* a call has only a start and a size */
};

struct kineto {
    struct timeline *timeline;
    struct conversion *conversion;
    struct input *input;
    struct sorter correlated;

    /* These members detect timestamps that have been rounded. */
    struct activity last;
    uint64_t simultaneous;

    /* The current run of consecutive skipped events of one category. */
    struct span_text skipped_category;
    uint64_t skipped;
};

/* The profiler writes a lost start time as 0. Such work must still sort after its call. */
static int64_t sort_time(const struct activity *activity)
{
    return activity->stream && activity->start_ns == 0 ? INT64_MAX : activity->start_ns;
}

/* Compares times too, because in a merged file different processes use the same ids. */
static int compare_correlated(const void *first, const void *second)
{
    const struct correlated *a = first, *b = second;

    if (a->correlation != b->correlation)
        return COMPARE(a->correlation, b->correlation);
    if (sort_time(&a->activity) != sort_time(&b->activity))
        return COMPARE(sort_time(&a->activity), sort_time(&b->activity));
    return COMPARE(a->activity.stream != NULL, b->activity.stream != NULL);
}

/* Returns the number in the text, or 0 if the text is not a positive number. */
static int64_t count_in(struct text_span text)
{
    struct number number;

    return number_read(text, 1, &number) == 0 ? MAX(number.value, 0) : 0;
}

void kineto_read_devices(struct timeline *timeline, struct text_span devices)
{
    struct scan scan = scan_of(devices);
    struct text_span device;
    char name[80];

    if (scan_enter(&scan, '[') < 0)
        return;
    while (scan_element(&scan) > 0 && scan_value(&scan, &device) == 0) {
        scan_decode(scan_find(device, "name"), name, sizeof(name));
        timeline_describe_device(timeline, count_in(scan_find(device, "id")), name,
                                 count_in(scan_find(device, "numSms")));
    }
}

static struct text_span *field_of(struct kineto_event *event, struct text_span key,
                                  struct text_span *other)
{
    if (span_is(key, "ph"))
        return &event->phase;
    if (span_is(key, "cat"))
        return &event->category;
    if (span_is(key, "name"))
        return &event->name;
    if (span_is(key, "pid"))
        return &event->pid;
    if (span_is(key, "tid"))
        return &event->tid;
    if (span_is(key, "ts"))
        return &event->ts;
    if (span_is(key, "dur"))
        return &event->dur;
    return span_is(key, "args") ? &event->args : other;
}

/* Returns 1 for an event, and 0 after the last. */
static int parse_event(struct scan *scan, void *result)
{
    struct kineto_event *event = result;
    struct text_span key, other;
    int r = scan_element(scan);

    *event = (struct kineto_event){ .start = scan->at };
    if (r <= 0)
        return r;
    r = scan_enter(scan, '{');
    while (r == 0 && (r = scan_member(scan, &key)) > 0)
        r = scan_value(scan, field_of(event, key, &other));
    return r < 0 ? r : 1;
}

/* Files from 2021 use the categories "Memcpy" and "Memset". */
static bool is_gpu_work(const struct kineto_event *event, enum trace_step_kind *kind)
{
    *kind = TRACE_KERNEL;
    if (span_matches(event->category, "gpu_memcpy") || span_matches(event->category, "Memcpy"))
        *kind = TRACE_COPY;
    else if (span_matches(event->category, "gpu_memset") || span_matches(event->category, "Memset"))
        *kind = TRACE_FILL;
    return *kind != TRACE_KERNEL || span_matches(event->category, "kernel");
}

static bool is_call(const struct kineto_event *event)
{
    return span_matches(event->category, "cuda_runtime") ||
           span_matches(event->category, "cuda_driver") ||
           span_matches(event->category, "Runtime") || span_matches(event->category, "xpu_runtime");
}

static bool is_iteration(const struct kineto_event *event)
{
    static const char prefix[] = "ProfilerStep#";

    return event->name.length >= strlen(prefix) &&
           memcmp(event->name.text, prefix, strlen(prefix)) == 0 &&
           !span_matches(event->category, "gpu_user_annotation");
}

struct kineto_args {
    struct text_span device, stream, correlation, bytes, grid, block;
};

static struct kineto_args read_arguments(const struct kineto_event *event)
{
    struct kineto_args arguments = { .device = event->pid, .stream = event->tid };
    struct scan scan = scan_of(event->args);
    struct text_span key, value;

    if (scan_enter(&scan, '{') < 0)
        return arguments;
    while (scan_member(&scan, &key) > 0 && scan_value(&scan, &value) == 0) {
        if (span_is(key, "device"))
            arguments.device = value;
        else if (span_is(key, "stream"))
            arguments.stream = value;
        else if (span_is(key, "correlation"))
            arguments.correlation = value;
        else if (span_is(key, "bytes") || span_is(key, "size"))
            arguments.bytes = value;
        else if (span_is(key, "grid"))
            arguments.grid = value;
        else if (span_is(key, "block"))
            arguments.block = value;
    }
    return arguments;
}

static double volume_of(struct text_span dimensions)
{
    struct scan scan = scan_of(dimensions);
    struct text_span length;
    double volume = scan_enter(&scan, '[') == 0;

    for (int i = 0; i < 3 && scan_element(&scan) > 0 && scan_value(&scan, &length) == 0; i++)
        volume *= (double)count_in(length);
    return volume;
}

static int64_t size_of(const struct kineto_args *arguments)
{
    if (arguments->bytes.text)
        return count_in(arguments->bytes);
    return (int64_t)MIN(volume_of(arguments->grid) * volume_of(arguments->block), 0x1p62);
}

/* Times are always in microseconds, whatever "displayTimeUnit" says. */
static int read_time(struct text_span text, const char *key, int64_t *ns, struct reason *why)
{
    struct number number;
    int r = number_read(text, USEC, &number);

    *ns = number.value;
    if (!text.text)
        return fail(why, -EINVAL, "the event has no \"%s\"", key);
    if (r < 0)
        return fail(why, r, "\"%s\" is %s, which is %s", key, text_quote(span_text(text).text).text,
                    r == -ERANGE ? "too large" : "not a number");
    if (number.rounded)
        return fail(why, -EINVAL, "its timestamps were rounded away: \"%s\" is %s", key,
                    span_text(text).text);
    return 0;
}

static int add_work(struct kineto *kineto, const struct kineto_event *event,
                    enum trace_step_kind kind, struct reason *why)
{
    const struct kineto_args arguments = read_arguments(event);
    const struct stream_key key = { .device = number_in_label(arguments.device),
                                    .stream = number_in_label(arguments.stream) };
    struct correlated work = { count_in(arguments.correlation),
                               { kind, .launch_ns = NO_TIME, .size = size_of(&arguments) } };
    char name[KERNEL_NAME_MAX + 5];
    int r = read_time(event->ts, "ts", &work.activity.start_ns, why);

    if (kind == TRACE_COPY && !timeline_copy_kind(event->name, &work.activity.kind)) {
        import_omit(kineto->conversion, 1, "copies within the host");
        return 0;
    }
    scan_decode(event->name, name, sizeof(name));
    if (r == 0)
        r = read_time(event->dur, "dur", &work.activity.duration_ns, why);
    if (r == 0)
        r = timeline_label(kineto->timeline, &work.activity, key, name, why);
    if (r < 0)
        input_locate(kineto->input, event->start, why);
    if (r <= 0)
        return r;
    kineto->simultaneous += work.activity.start_ns && work.activity.stream == kineto->last.stream &&
                            work.activity.start_ns == kineto->last.start_ns;
    kineto->last = work.activity;
    return work.correlation ? sorter_add(&kineto->correlated, &work, why)
                            : timeline_add(kineto->timeline, &work.activity, why);
}

static int add_call(struct kineto *kineto, const struct kineto_event *event, int64_t start_ns,
                    struct reason *why)
{
    const struct kineto_args arguments = read_arguments(event);
    const struct correlated call = { count_in(arguments.correlation),
                                     { .start_ns = start_ns, .size = size_of(&arguments) } };

    return sorter_add(&kineto->correlated, &call, why);
}

static void count_skipped(struct kineto *kineto)
{
    char what[sizeof(kineto->skipped_category) + 8];

    text_make_plain(kineto->skipped_category.text);
    snprintf(what, sizeof(what), "%s events",
             kineto->skipped_category.text[0] ? kineto->skipped_category.text : "metadata");
    import_omit(kineto->conversion, kineto->skipped, what);
    kineto->skipped = 0;
}

static void skip_event(struct kineto *kineto, const struct kineto_event *event)
{
    struct span_text category = span_text(event->category);

    if (strcmp(category.text, kineto->skipped_category.text) != 0) {
        count_skipped(kineto);
        kineto->skipped_category = category;
    }
    kineto->skipped++;
}

static int add_event(struct kineto *kineto, const struct kineto_event *event, struct reason *why)
{
    enum trace_step_kind kind;
    struct number start;

    if (span_is(event->phase, "X") || span_is(event->phase, "x")) {
        if (is_gpu_work(event, &kind))
            return add_work(kineto, event, kind, why);
        if (is_call(event) && number_read(event->ts, USEC, &start) == 0)
            return add_call(kineto, event, start.value, why);
        if (is_iteration(event) && number_read(event->ts, USEC, &start) == 0)
            return sorter_add(&kineto->timeline->iteration_starts, &start.value, why);
    }
    skip_event(kineto, event);
    return 0;
}

/* Advances to the next line that starts an event. Fails if that would also skip a second event. */
static int find_next_event(struct scan *scan, void *unused)
{
    const char *start = scan->at, *phase;

    (void)unused;
    do {
        const char *line = memchr(scan->at, '\n', (size_t)(scan->end - scan->at));

        scan->at = line ? line : scan->end;
    } while (scan_peek(scan) != '{' && scan->at != scan->end);
    phase = memmem(start, (size_t)(scan->at - start), "\"ph\"", 4);
    if (scan->at == scan->end ||
        (phase && memmem(phase + 1, (size_t)(scan->at - phase - 1), "\"ph\"", 4)))
        return -EINVAL;
    scan->after_value = false;
    return 0;
}

/*
 * Skips a host event that is not valid JSON, and fails for any other invalid event. The profiler
 * does not escape the quotes in the names of Python's frames.
 */
static int skip_invalid_event(struct kineto *kineto, struct scan *scan,
                              const struct kineto_event *event, int depth, int fault,
                              struct reason *why)
{
    enum trace_step_kind kind;
    bool malformed;
    int r = scan_explain(scan, kineto->input, fault, why);

    if (fault != -EINVAL || is_gpu_work(event, &kind) ||
        (!event->category.text && !span_is(event->phase, "M")))
        return r;
    kineto->input->at = event->start;
    scan->depth = depth;
    import_omit(kineto->conversion, 1, "events of the host that are not valid JSON");
    return scan_input(scan, kineto->input, find_next_event, NULL, &malformed, why);
}

/*
 * Adds the GPU work to the timeline, with the launch times of its runtime calls. On AMD, only the
 * calls have the sizes, so those are copied too.
 */
static int join_calls(struct kineto *kineto, struct reason *why)
{
    struct correlated next, call = { 0 };
    uint64_t idle_calls = 0;
    bool used = true;
    int r;

    while ((r = sorter_take(&kineto->correlated, &next, why)) > 0) {
        struct activity *work = &next.activity;

        if (!work->stream) {
            idle_calls += !used;
            used = false;
            call = next;
            continue;
        }
        if (next.correlation == call.correlation) {
            used = true;
            work->launch_ns = call.activity.start_ns;
            work->start_is_guessed = work->start_ns < work->launch_ns;
            work->start_ns = MAX(work->start_ns, work->launch_ns);
            work->size = work->size ? work->size : call.activity.size;
        }
        r = timeline_add(kineto->timeline, work, why);
        if (r < 0)
            return r;
    }
    import_omit(kineto->conversion, idle_calls + !used, "runtime calls with no GPU work");
    return r;
}

int kineto_read_events(struct timeline *timeline, struct scan *scan, struct reason *why)
{
    struct kineto kineto = {
        .timeline = timeline,
        .conversion = timeline->conversion,
        .input = &timeline->conversion->input,
        .correlated = SORTER_OF(struct correlated, compare_correlated),
    };
    int depth = scan->depth, r;
    struct kineto_event event;
    bool malformed;

    while ((r = scan_input(scan, kineto.input, parse_event, &event, &malformed, why)) != 0) {
        if (malformed)
            r = skip_invalid_event(&kineto, scan, &event, depth, r, why);
        else if (r > 0)
            r = add_event(&kineto, &event, why);
        if (r < 0)
            break;
    }
    count_skipped(&kineto);
    if (r == 0 && kineto.simultaneous > timeline->labelled / 2)
        r = fail(why, -EINVAL,
                 "%s: its timestamps were rounded away: %" PRIu64 " of %" PRIu64
                 " GPU events have the time of the one before",
                 kineto.input->name, kineto.simultaneous, timeline->labelled);
    if (r == 0)
        r = join_calls(&kineto, why);
    sorter_free(&kineto.correlated);
    return r;
}
