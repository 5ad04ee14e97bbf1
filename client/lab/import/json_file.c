/* Reads a JSON file's top-level value. Its keys show the format, and may come in any order. */
#include "client/lab/import/disb.h"
#include "client/lab/import/kineto.h"

struct json_file {
    struct conversion *conversion;
    struct input *input;
    struct scan scan;
    struct timeline timeline;
    struct disb disb; /* its tasks are NULL until "tasks" has been read */
    struct span_text time;
    bool has_events;
};

struct json_member {
    struct text_span key, value;
};

/*
 * Parses one member, and returns 0 after the last. The array of events may be gigabytes long, so it
 * is only entered here, not skipped.
 */
static int parse_member(struct scan *scan, void *result)
{
    struct json_member *member = result;
    int r = scan_member(scan, &member->key);

    if (r <= 0)
        return r;
    if (span_matches(member->key, "rocprofiler-sdk-tool"))
        return 1;
    r = span_matches(member->key, "traceEvents") ? scan_enter(scan, '[')
                                                 : scan_value(scan, &member->value);
    return r < 0 ? r : 1;
}

static int read_member(struct json_file *file, const struct json_member *member, struct reason *why)
{
    if (span_matches(member->key, "traceEvents")) {
        file->has_events = true;
        return kineto_read_events(&file->timeline, &file->scan, why);
    }
    if (span_matches(member->key, "rocprofiler-sdk-tool"))
        return fail(why, -ENOTSUP,
                    "%s is rocprofv3's JSON: get CSV from `rocprofv3 --kernel-trace "
                    "--output-format csv`",
                    file->input->name);
    if (span_matches(member->key, "format") && span_is(member->value, "gpuarb-trace"))
        return fail(why, -EINVAL, "%s is a gpuarb trace already", file->input->name);
    if (span_matches(member->key, "tasks") && file->disb.tasks)
        return fail_at(file->input, member->key.text, why, -EINVAL, "\"tasks\" is there twice");
    if (span_matches(member->key, "tasks"))
        return disb_read_tasks(&file->disb, file->conversion, member->value, why);
    if (span_matches(member->key, "time"))
        file->time = span_text(member->value);
    else if (span_matches(member->key, "deviceProperties"))
        kineto_read_devices(&file->timeline, member->value);
    return 0;
}

/*
 * Checks that only blanks follow the JSON. With to_end, skips any text instead, so that gzip's
 * checksum is still verified.
 */
static int finish_input(struct input *input, bool to_end, struct reason *why)
{
    for (;;) {
        int r;

        input->at = to_end ? input->end : input->at + strspn(input->at, " \t\r\n");
        if (input->at != input->end)
            return fail_at(input, input->at, why, -EINVAL,
                           "more follows the end of the JSON: import one file at a time");
        if (input->ended)
            return 0;
        r = input_more(input, why);
        if (r < 0)
            return r;
    }
}

static int read_object(struct json_file *file, struct reason *why)
{
    struct json_member member;
    bool malformed;
    int r;

    while ((r = scan_input(&file->scan, file->input, parse_member, &member, &malformed, why)) > 0) {
        r = read_member(file, &member, why);
        if (r < 0)
            return r;
    }
    /* PyTorch's profiler writes its log after the events, and does not escape the quotes in it. */
    if (malformed && r == -EINVAL && file->has_events) {
        import_add_note(file->conversion,
                        "What follows the events is not valid JSON, and was not read.");
        return finish_input(file->input, true, why);
    }
    if (malformed)
        return scan_explain(&file->scan, file->input, r, why);
    /* A file in an unknown format is refused as such, whatever follows its first object. */
    return r < 0 || !(file->has_events || file->disb.tasks) ? r
                                                            : finish_input(file->input, false, why);
}

static int read_file(struct json_file *file, struct reason *why)
{
    char bracket = scan_peek(&file->scan);
    int r = scan_enter(&file->scan, bracket);

    file->input->at = file->scan.at;
    if (r < 0 || bracket == '{')
        return read_object(file, why);
    file->has_events = true;
    r = kineto_read_events(&file->timeline, &file->scan, why);
    return r < 0 ? r : finish_input(file->input, false, why);
}

static int write_trace(struct json_file *file, struct reason *why)
{
    struct conversion *conversion = file->conversion;

    if (file->has_events) {
        conversion->format = "pytorch";
        conversion->format_title = "a PyTorch profiler trace";
        return timeline_write(&file->timeline,
                              "no event is a kernel, a copy or a fill (profile with "
                              "ProfilerActivity.CUDA, on AMD too)",
                              why);
    }
    if (!file->disb.tasks)
        return fail(why, -ENOTSUP,
                    "%s is JSON with neither a profiler's \"traceEvents\" nor a DISB workload's "
                    "\"tasks\"",
                    file->input->name);
    conversion->format = "disb";
    conversion->format_title = "a DISB workload";
    return disb_write(&file->disb, file->time.text, why);
}

int import_read_json(struct conversion *conversion, struct reason *why)
{
    struct json_file file = {
        .conversion = conversion,
        .input = &conversion->input,
        .scan = { .at = conversion->input.at, .end = conversion->input.end },
    };
    int r;

    timeline_init(&file.timeline, conversion);
    r = read_file(&file, why);
    if (r == 0)
        r = write_trace(&file, why);
    timeline_free(&file.timeline);
    disb_free(&file.disb);
    return r;
}
