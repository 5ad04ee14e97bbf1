#include "proto/trace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define HEADER_EXAMPLE "{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}"
#define NO_PRIORITY INT64_MIN

struct reader {
    struct trace *trace;
    FILE *file;
    const char *name;
    size_t line_number;
    char *line;
    size_t length;
    bool has_header;
};

/* Makes room for one more item in an array whose capacity is the next power of two. */
static void *with_room(void *items, size_t count, size_t item_size)
{
    return count & (count - 1) ? items : reallocarray(items, MAX(2 * count, 1), item_size);
}

/* The version comes first: a newer file's other keys are not misspellings. */
static int read_header(struct reader *reader, const cJSON *record, struct reason *why)
{
    static const char *const formats[] = { "gpuarb-trace", NULL };
    const cJSON *claimed = cJSON_GetObjectItemCaseSensitive(record, "version");
    const char *type;
    int64_t version;
    int format;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "format", JSON_CHOICE, &format, .required = true, .choices = formats },
        { "version", JSON_INTEGER, &version, .min = 1, .max = TRACE_VERSION, .required = true },
    };

    if (reader->has_header)
        return fail(why, -EINVAL, "a second header: a trace has one, on its first line");
    if (cJSON_IsNumber(claimed) && claimed->valuedouble > TRACE_VERSION)
        return fail(why, -ENOTSUP, "the trace is version %g, and this gpuarb reads up to %d",
                    claimed->valuedouble, TRACE_VERSION);
    reader->has_header = true;
    return json_read_object(record, fields, ARRAY_SIZE(fields), why);
}

/* The keys that queues and jobs share. Start from NO_PRIORITY, and end with finish_terms(). */
/* clang-format off */
#define TERMS_FIELDS(terms, mask)                                                                  \
    { "priority", JSON_INTEGER, &(terms).priority, .min = PRIORITY_MIN, .max = PRIORITY_MAX },     \
    { "deadline_ns", JSON_INTEGER, .value = &(terms).deadline_ns },                                \
    { "cus", JSON_INTEGER, &(terms).cus, .min = 1, .max = CU_MAX },                                \
    { "cu_mask", JSON_STRING, .value = &(mask) }
/* clang-format on */

static int finish_terms(struct trace_terms *terms, const char *mask, struct reason *why)
{
    int r;

    terms->has_priority = terms->priority != NO_PRIORITY;
    if (!terms->has_priority)
        terms->priority = 0;
    if (!mask)
        return 0;
    if (terms->cus)
        return fail(why, -EINVAL, "give \"cus\" or \"cu_mask\", not both");
    r = cu_set_parse(&terms->cu_mask, mask, why);
    return r < 0 ? fail_in(why, r, "\"cu_mask\"") : 0;
}

static int copy_name(char *to, const char *key, const char *text, struct reason *why)
{
    size_t length = strlen(text);

    if (length == 0 || length > NAME_MAX_BYTES)
        return fail(why, -EINVAL, "\"%s\" takes 1 to %d bytes, not %zu", key, NAME_MAX_BYTES,
                    length);
    if (!text_is_plain(text))
        return fail(why, -EINVAL, "\"%s\" holds a control character", key);
    memcpy(to, text, length + 1);
    return 0;
}

static int read_device(struct trace_queue *queue, const cJSON *device, struct reason *why)
{
    int64_t index = 0;
    const struct json_field as_index = { "device", JSON_INTEGER, .value = &index };
    int r;

    if (cJSON_IsString(device))
        return copy_name(queue->device, "device", device->valuestring, why);
    r = json_read_value(device, &as_index, why);
    snprintf(queue->device, sizeof(queue->device), "%" PRId64, index);
    return r;
}

/* tenant_count if there is none. */
static size_t find_tenant(const struct trace *trace, const char *name)
{
    size_t i = 0;

    while (i < trace->tenant_count && strcmp(trace->tenants[i].name, name) != 0)
        i++;
    return i;
}

static int read_tenant(struct reader *reader, const cJSON *record, struct reason *why)
{
    struct trace *trace = reader->trace;
    struct trace_tenant *tenants;
    const char *type, *name = "";
    int64_t weight = 0, cap = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "name", JSON_STRING, &name, .required = true },
        { "weight", JSON_INTEGER, &weight, .min = 1, .max = WEIGHT_MAX },
        { "cap", JSON_INTEGER, &cap, .min = 1, .max = 100 },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    if (r < 0)
        return r;
    if (find_tenant(trace, name) < trace->tenant_count)
        return fail(why, -EEXIST, "there is already a tenant \"%s\"", name);
    tenants = with_room(trace->tenants, trace->tenant_count, sizeof(*tenants));
    if (!tenants)
        return fail_no_memory(why);
    trace->tenants = tenants;
    tenants[trace->tenant_count] =
        (struct trace_tenant){ .weight = (uint32_t)weight, .cap = (uint32_t)cap };
    return copy_name(tenants[trace->tenant_count++].name, "name", name, why);
}

static int join_tenant(struct trace_queue *queue, const struct trace *trace, const char *name,
                       struct reason *why)
{
    queue->tenant = 1 + find_tenant(trace, name);
    if (queue->tenant > trace->tenant_count)
        return fail(why, -ENOENT, "no tenant %s is declared above this queue",
                    text_quote(name).text);
    return 0;
}

static void adopt_terms(struct contract *contract, const struct trace_terms *terms)
{
    contract->priority = (int32_t)terms->priority;
    contract->deadline_ns = terms->deadline_ns;
    contract->cu_count = (uint32_t)terms->cus;
    contract->has_mask = cu_set_word_count(&terms->cu_mask) > 0;
    contract->mask = terms->cu_mask;
}

/* queue_count if there is none. */
static size_t find_queue(const struct trace *trace, const char *name)
{
    size_t i = 0;

    while (i < trace->queue_count && strcmp(trace->queues[i].name, name) != 0)
        i++;
    return i;
}

static int add_queue(struct trace *trace, const struct trace_queue *queue, struct reason *why)
{
    struct trace_queue *queues;

    if (find_queue(trace, queue->name) < trace->queue_count)
        return fail(why, -EEXIST, "there is already a queue \"%s\"", queue->name);
    queues = with_room(trace->queues, trace->queue_count, sizeof(*queues));
    if (!queues)
        return fail_no_memory(why);
    trace->queues = queues;
    queues[trace->queue_count++] = *queue;
    return 0;
}

static int read_queue(struct reader *reader, const cJSON *record, struct reason *why)
{
    static const char *const when_late[] = { "run", "skip", NULL };
    struct trace_queue queue = { 0 };
    struct contract *contract = &queue.contract;
    struct trace_terms terms = { .priority = NO_PRIORITY };
    const char *type, *name = "", *mask = NULL, *tenant = NULL;
    int64_t weight = 0, cap = 0;
    const cJSON *device = NULL;
    int on_late = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "name", JSON_STRING, &name, .required = true },
        { "device", JSON_ANY, .value = &device },
        { "tenant", JSON_STRING, .value = &tenant },
        TERMS_FIELDS(terms, mask),
        { "period_ns", JSON_INTEGER, .value = &contract->period_ns },
        { "budget_ns", JSON_INTEGER, .value = &contract->budget_ns },
        { "weight", JSON_INTEGER, &weight, .min = 1, .max = WEIGHT_MAX },
        { "cap", JSON_INTEGER, &cap, .min = 1, .max = 100 },
        { "exclusive", JSON_BOOL, .value = &contract->exclusive },
        { "overlap", JSON_BOOL, .value = &contract->overlap },
        { "on_late", JSON_CHOICE, &on_late, .choices = when_late },
        { "out_of_order", JSON_BOOL, .value = &contract->out_of_order },
        { "busy_poll", JSON_BOOL, .value = &queue.busy_poll },
        { "timeout_ns", JSON_INTEGER, .value = &contract->timeout_ns },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    contract->skip_late = on_late == 1;
    contract->weight = (uint32_t)weight;
    contract->cap = (uint32_t)cap;
    if (r == 0)
        r = copy_name(queue.name, "name", name, why);
    if (r == 0 && device)
        r = read_device(&queue, device, why);
    if (r == 0 && tenant)
        r = join_tenant(&queue, reader->trace, tenant, why);
    if (r == 0)
        r = finish_terms(&terms, mask, why);
    adopt_terms(contract, &terms);
    return r < 0 ? r : add_queue(reader->trace, &queue, why);
}

static int read_step(struct trace_step *step, const cJSON *object, struct reason *why)
{
    int64_t amounts[TRACE_STEP_KINDS] = { -1, -1, -1, -1, -1 }, count = 1, block_ns = 0;
    bool sliceable = false;
    const struct json_field fields[] = {
        { "kernel_ns", JSON_INTEGER, .value = &amounts[TRACE_KERNEL] },
        { "upload_bytes", JSON_INTEGER, &amounts[TRACE_UPLOAD], .min = 1, .max = INT64_MAX },
        { "download_bytes", JSON_INTEGER, &amounts[TRACE_DOWNLOAD], .min = 1, .max = INT64_MAX },
        { "copy_bytes", JSON_INTEGER, &amounts[TRACE_COPY], .min = 1, .max = INT64_MAX },
        { "fill_bytes", JSON_INTEGER, &amounts[TRACE_FILL], .min = 1, .max = INT64_MAX },
        { "count", JSON_INTEGER, &count, .min = 1, .max = STEPS_MAX },
        { "block_ns", JSON_INTEGER, &block_ns, .min = USEC, .max = INT64_MAX },
        { "sliceable", JSON_BOOL, .value = &sliceable },
    };
    int given = 0, r = json_read_object(object, fields, ARRAY_SIZE(fields), why);

    if (r < 0)
        return r;
    for (enum trace_step_kind kind = 0; kind < TRACE_STEP_KINDS; kind++) {
        if (amounts[kind] >= 0) {
            *step = (struct trace_step){ kind, (uint16_t)count, sliceable, amounts[kind],
                                         block_ns ? block_ns : TRACE_BLOCK_NS };
            given++;
        }
    }
    if (given != 1)
        return fail(why, -EINVAL,
                    "give exactly one of kernel_ns, upload_bytes, download_bytes, copy_bytes and "
                    "fill_bytes");
    if (step->kind != TRACE_KERNEL && (block_ns || sliceable))
        return fail(why, -EINVAL, "only a kernel takes \"block_ns\" or \"sliceable\"");
    return 0;
}

static int read_steps(struct trace_series *series, const cJSON *array, struct reason *why)
{
    const cJSON *object;
    size_t total = 0;

    if (cJSON_GetArraySize(array) == 0)
        return fail(why, -EINVAL, "\"steps\" is empty");
    series->steps = calloc((size_t)cJSON_GetArraySize(array), sizeof(*series->steps));
    if (!series->steps)
        return fail_no_memory(why);
    cJSON_ArrayForEach (object, array) {
        struct trace_step *step = &series->steps[series->step_count++];
        int r = read_step(step, object, why);

        if (r < 0)
            return fail_in(why, r, "step %zu", series->step_count);
        total += step->count;
    }
    if (total > STEPS_MAX)
        return fail(why, -E2BIG, "the job has %zu steps, and the most is %d", total, STEPS_MAX);
    return 0;
}

static int no_such_queue(const struct trace *trace, const char *name, struct reason *why)
{
    struct guess guess = { .word = name };

    for (size_t i = 0; i < trace->queue_count; i++)
        guess_consider(&guess, trace->queues[i].name);
    if (guess.best)
        return fail(why, -ENOENT, "no queue %s: did you mean \"%s\"?", text_quote(name).text,
                    guess.best);
    reason_set(why, "no queue %s is declared above this job", text_quote(name).text);
    for (size_t i = 0; i < trace->queue_count; i++)
        reason_set(why, "%s, %s\"%s\"", why->text, i ? "" : "only ", trace->queues[i].name);
    return -ENOENT;
}

static int add_series(struct trace *trace, const struct trace_series *series, struct reason *why)
{
    struct trace_series *all;

    if (series->every_ns &&
        series->count - 1 > (JSON_INTEGER_MAX - series->release_ns) / series->every_ns)
        return fail(why, -ERANGE, "the last job's release is more than 104 days from the start");
    if (series->count > JSON_INTEGER_MAX - (int64_t)trace->job_count)
        return fail(why, -ERANGE, "the trace has too many jobs to count");
    all = with_room(trace->series, trace->series_count, sizeof(*all));
    if (!all)
        return fail_no_memory(why);
    trace->series = all;
    all[trace->series_count++] = *series;
    trace->queues[series->queue].job_count += (uint64_t)series->count;
    trace->job_count += (uint64_t)series->count;
    return 0;
}

static int read_job(struct reader *reader, const cJSON *record, struct reason *why)
{
    struct trace_series series = { .count = 1, .terms.priority = NO_PRIORITY };
    const char *type, *queue = "", *mask = NULL;
    const cJSON *steps = NULL;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "queue", JSON_STRING, &queue, .required = true },
        { "release_ns", JSON_INTEGER, .value = &series.release_ns },
        { "count", JSON_INTEGER, &series.count, .min = 1, .max = INT64_MAX },
        { "every_ns", JSON_INTEGER, .value = &series.every_ns },
        { "steps", JSON_ARRAY, &steps, .required = true },
        TERMS_FIELDS(series.terms, mask),
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    if (r < 0)
        return r;
    series.queue = find_queue(reader->trace, queue);
    if (series.queue == reader->trace->queue_count)
        return no_such_queue(reader->trace, queue, why);
    r = finish_terms(&series.terms, mask, why);
    if (r == 0)
        r = read_steps(&series, steps, why);
    if (r == 0)
        r = add_series(reader->trace, &series, why);
    if (r < 0)
        free(series.steps);
    return r;
}

/* Prefixes "name:line". Of a long name only the end is kept, to leave room for the cause. */
static void locate(const struct reader *reader, struct reason *why)
{
    size_t length = strlen(reader->name), cut = length > 80 ? length - 77 : 0;

    reason_prefix(why, "%s%s:%zu", cut ? "..." : "", reader->name + cut, reader->line_number);
}

/* An unknown type may be a later version's or a slip of the hand, so it is not passed in silence.
 */
static void pass_over(struct reader *reader, const struct guess *type)
{
    struct reason *note = &reader->trace->first_passed_over;

    if (reader->trace->passed_over++ > 0)
        return;
    reason_set(note, "unknown record type %s", text_quote(type->word).text);
    if (type->best)
        reason_set(note, "%s: did you mean \"%s\"?", note->text, type->best);
    locate(reader, note);
}

static int read_record(struct reader *reader, const cJSON *record, struct reason *why)
{
    static const struct {
        const char *name;
        int (*read)(struct reader *reader, const cJSON *record, struct reason *why);
    } types[] = {
        { "header", read_header },
        { "tenant", read_tenant },
        { "queue", read_queue },
        { "job", read_job },
    };
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(record, "type"));
    struct guess guess = { .word = type };

    if (!reader->has_header && (!type || strcmp(type, "header") != 0))
        return fail(why, -EINVAL, "a trace starts with %s", HEADER_EXAMPLE);
    if (!type)
        return fail(why, -EINVAL, "a record is an object with a \"type\", such as \"job\"");
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (strcmp(type, types[i].name) == 0)
            return types[i].read(reader, record, why);
        guess_consider(&guess, types[i].name);
    }
    pass_over(reader, &guess);
    return 0;
}

static int parse_line(struct reader *reader, struct reason *why)
{
    const char *text = reader->line, *end = text + reader->length;
    cJSON *record;
    unsigned line;
    int r;

    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    text += strspn(text, " \t");
    if (text >= end)
        return 0;
    r = json_parse(text, (size_t)(end - text), &record, &line, why);
    if (r < 0 && end[-1] && strchr("{[,", end[-1]))
        reason_set(why, "%s (a trace has one whole object on each line)", why->text);
    if (r < 0)
        return r;
    r = read_record(reader, record, why);
    cJSON_Delete(record);
    return r;
}

/* Lines end in LF, CRLF or CR. Returns 1 for a line, and 0 at the end of the file. */
static int next_line(struct reader *reader, struct reason *why)
{
    int c;

    reader->line_number++;
    reader->length = 0;
    while ((c = getc_unlocked(reader->file)) != EOF && c != '\n' && c != '\r') {
        if (reader->length == TRACE_LINE_MAX)
            return fail(why, -E2BIG, "the line is longer than %d MiB", TRACE_LINE_MAX >> 20);
        reader->line[reader->length++] = (char)c;
    }
    reader->line[reader->length] = '\0';
    if (c == '\r') {
        int next = getc_unlocked(reader->file);

        if (next != '\n' && next != EOF)
            ungetc(next, reader->file);
    }
    if (ferror(reader->file))
        return fail_errno(why, "cannot read");
    return c != EOF || reader->length > 0;
}

static int read_lines(struct reader *reader, struct reason *why)
{
    int r;

    while ((r = next_line(reader, why)) > 0) {
        r = parse_line(reader, why);
        if (r < 0)
            return r;
    }
    if (r == 0 && !reader->has_header)
        return fail(why, -EINVAL, "the file is empty: a trace starts with %s", HEADER_EXAMPLE);
    return r;
}

int trace_read(struct trace *trace, FILE *file, const char *name, struct reason *why)
{
    struct reader reader = { trace, file, name, .line = calloc(TRACE_LINE_MAX + 1, 1) };
    int r;

    *trace = (struct trace){ 0 };
    if (!reader.line)
        return fail_no_memory(why);
    r = read_lines(&reader, why);
    free(reader.line);
    if (r < 0) {
        locate(&reader, why);
        trace_free(trace);
    }
    return r;
}

int trace_load(struct trace *trace, const char *path, struct reason *why)
{
    FILE *file = fopen(path, "re");
    int r;

    if (!file)
        return fail_errno(why, "cannot open %s", path);
    r = trace_read(trace, file, path, why);
    fclose(file);
    return r;
}

void trace_free(struct trace *trace)
{
    for (size_t i = 0; i < trace->series_count; i++)
        free(trace->series[i].steps);
    free(trace->series);
    free(trace->queues);
    free(trace->tenants);
    *trace = (struct trace){ 0 };
}

static int by_release(const void *left, const void *right)
{
    const struct trace_job *a = left, *b = right;

    if (a->release_ns != b->release_ns)
        return a->release_ns < b->release_ns ? -1 : 1;
    return (a->series > b->series) - (a->series < b->series);
}

struct trace_job *trace_list_jobs(const struct trace *trace, size_t queue)
{
    const struct trace_queue *owner = &trace->queues[queue];
    struct trace_job *jobs = calloc(MAX(owner->job_count, 1), sizeof(*jobs));
    size_t count = 0;

    if (!jobs)
        return NULL;
    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_series *series = &trace->series[i];
        int64_t deadline =
            series->terms.deadline_ns ? series->terms.deadline_ns : owner->contract.deadline_ns;

        for (int64_t n = 0; series->queue == queue && n < series->count; n++) {
            int64_t release = series->release_ns + n * series->every_ns;

            jobs[count++] =
                (struct trace_job){ series, release, deadline ? release + deadline : 0 };
        }
    }
    qsort(jobs, count, sizeof(*jobs), by_release);
    return jobs;
}
