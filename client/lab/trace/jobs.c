/*
 * Reads the records that describe work: jobs and their receipts, kernels' blocks, and dropped jobs.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"
#include "client/lab/trace/records.h"
#include "core/contract_json.h"

#define NO_PRIORITY INT64_MIN /* stays in a job's priority if its record has none */
#include "proto/job_label.h"

static int read_step(struct trace *trace, struct trace_step *step, const cJSON *object,
                     struct reason *why)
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
        { "name", JSON_STRING, .value = &step->name },
        { "gap_ns", JSON_INTEGER, .value = &step->gap_ns },
        { "took_ns", JSON_INTEGER, .value = &step->took_ns },
    };
    int given = 0, r = json_read_object(object, fields, ARRAY_SIZE(fields), why);

    if (r < 0)
        return r;
    for (enum trace_step_kind kind = 0; kind < TRACE_STEP_KINDS; kind++) {
        if (amounts[kind] >= 0) {
            step->kind = kind;
            step->amount = amounts[kind];
            given++;
        }
    }
    if (given != 1)
        return fail(why, -EINVAL,
                    "give exactly one of kernel_ns, upload_bytes, download_bytes, copy_bytes and "
                    "fill_bytes");
    if (step->kind != TRACE_KERNEL && (block_ns || sliceable))
        return fail(why, -EINVAL, "only a kernel takes \"block_ns\" or \"sliceable\"");
    if (step->kind == TRACE_KERNEL && step->took_ns)
        return fail(why, -EINVAL, "only a copy or a fill takes \"took_ns\"");
    step->count = (uint16_t)count;
    step->sliceable = sliceable;
    step->block_ns = block_ns ? block_ns : TRACE_BLOCK_NS;
    return trace_keep_text(trace, &step->name, why);
}

static int read_steps(struct trace *trace, struct trace_series *series, const cJSON *array,
                      struct reason *why)
{
    struct trace_step *steps = calloc((size_t)cJSON_GetArraySize(array) + 1, sizeof(*steps));
    size_t total = 0;
    int r = 0;

    _Static_assert(sizeof(*steps) == 40 + sizeof(char *), "steps are kept as bytes: no padding");
    if (!steps)
        return fail_no_memory(why);
    for (const cJSON *object = array->child; r == 0 && object; object = object->next) {
        r = read_step(trace, &steps[series->step_count], object, why);
        total += steps[series->step_count++].count;
    }
    if (r == 0)
        series->steps = trace_keep(trace, steps, series->step_count * sizeof(*steps));
    free(steps);
    if (r < 0)
        return fail_in(why, r, "step %zu", series->step_count);
    if (total == 0)
        return fail(why, -EINVAL, "\"steps\" is empty");
    if (total > STEPS_MAX)
        return fail(why, -E2BIG, "the job has %zu steps, and the most is %d", total, STEPS_MAX);
    return series->steps ? 0 : fail_no_memory(why);
}

/*
 * Delays the series until no job in it is released before a job that it waits for. Waits therefore
 * cannot form a cycle.
 */
static void release_no_earlier_than(struct trace_series *series, const struct trace_series *earlier)
{
    int64_t last_ns = earlier->release_ns + (earlier->count - 1) * earlier->every_ns;

    if (series->count != earlier->count) {
        series->release_ns = MAX(series->release_ns, last_ns);
        return;
    }
    series->release_ns = MAX(series->release_ns, earlier->release_ns);
    if (series->count > 1 && last_ns > series->release_ns) {
        uint64_t behind_ns = (uint64_t)(last_ns - series->release_ns);

        series->every_ns =
            MAX(series->every_ns, (int64_t)divide_up(behind_ns, (uint64_t)series->count - 1));
    }
}

static int read_after(struct trace *trace, struct trace_series *series, const cJSON *array,
                      struct reason *why)
{
    int64_t ids[AFTER_MAX], id = 0;
    const struct json_field field = { "after", JSON_INTEGER, .value = &id };
    const cJSON *item;

    cJSON_ArrayForEach (item, array) {
        int r = json_read_value(item, &field, why);
        const struct trace_series *earlier = trace_find_series(trace, id);

        if (r < 0)
            return r;
        if (!earlier)
            return fail(why, -ENOENT, "\"after\": no job above this one has the id %" PRId64, id);
        if (series->after_count == AFTER_MAX)
            return fail(why, -E2BIG, "\"after\" takes at most %d jobs", AFTER_MAX);
        release_no_earlier_than(series, earlier);
        ids[series->after_count++] = id;
    }
    series->after = trace_keep(trace, ids, series->after_count * sizeof(*ids));
    return series->after ? 0 : fail_no_memory(why);
}

static int read_receipt(struct trace *trace, struct trace_series *series, const cJSON *object,
                        struct reason *why)
{
    struct trace_receipt *receipt = &series->receipt;
    const char *mask = NULL;
    int outcome = 0, r;
    const struct json_field fields[] = {
        { "outcome", JSON_CHOICE, &outcome, .required = true, .choices = trace_outcome_names },
        { "grant_ns", JSON_INTEGER, .value = &receipt->grant_ns },
        { "start_ns", JSON_INTEGER, .value = &receipt->start_ns },
        { "end_ns", JSON_INTEGER, .value = &receipt->end_ns },
        { "kernels_ns", JSON_INTEGER, .value = &receipt->kernels_ns },
        { "transfers_ns", JSON_INTEGER, .value = &receipt->transfers_ns },
        { "held_ns", JSON_INTEGER, .value = &receipt->held_ns },
        { "held_by", JSON_STRING, .value = &receipt->held_by },
        { "cu_mask", JSON_STRING, .value = &mask },
    };

    if (series->count != 1)
        return fail(why, -EINVAL, "a job with a \"receipt\" takes no \"count\"");
    receipt->grant_ns = receipt->start_ns = receipt->end_ns = TRACE_UNKNOWN;
    r = json_read_object(object, fields, ARRAY_SIZE(fields), why);
    receipt->outcome = (enum trace_outcome)(TRACE_OK + outcome);
    if (r == 0 && receipt->end_ns != TRACE_UNKNOWN && receipt->end_ns < receipt->start_ns)
        r = fail(why, -EINVAL, "it ends before it starts");
    if (r == 0)
        r = trace_keep_text(trace, &receipt->held_by, why);
    if (r == 0)
        r = trace_read_mask(trace, mask, &receipt->cus, why);
    return r < 0 ? fail_in(why, r, "\"receipt\"") : 0;
}

static int find_queue(const struct trace *trace, const char *name, size_t *index,
                      struct reason *why)
{
    const struct trace_queue *queue = trace_find_queue(trace, name);
    struct guess guess = { .word = name };

    if (queue) {
        *index = (size_t)(queue - trace->queues);
        return 0;
    }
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

static int finish_terms(struct trace *trace, struct trace_terms *terms, const char *mask,
                        struct reason *why)
{
    terms->has_priority = terms->priority != NO_PRIORITY;
    if (!terms->has_priority)
        terms->priority = 0;
    if (mask && terms->cus)
        return fail(why, -EINVAL, "give \"cus\" or \"cu_mask\", not both");
    return trace_read_mask(trace, mask, &terms->cu_mask, why);
}

static int read_label(struct trace *trace, struct trace_series *series, const char *label,
                      struct reason *why)
{
    int r = job_label_check(label, why);

    if (r < 0)
        return r;
    series->label = trace_keep(trace, label, strlen(label) + 1);
    return series->label ? 0 : fail_no_memory(why);
}

int trace_read_job(struct trace *trace, const cJSON *record, struct reason *why)
{
    struct trace_series series = { .count = 1, .terms.priority = NO_PRIORITY, .think_ns = -1 };
    const char *type, *queue = "", *mask = NULL, *label = NULL;
    const cJSON *steps = NULL, *after = NULL, *receipt = NULL;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "queue", JSON_STRING, &queue, .required = true },
        { "id", JSON_INTEGER, &series.id, .min = 1, .max = INT64_MAX },
        { "label", JSON_STRING, .value = &label },
        { "release_ns", JSON_INTEGER, .value = &series.release_ns },
        { "steps", JSON_ARRAY, &steps, .required = true },
        { "receipt", JSON_OBJECT, .value = &receipt },
        { "think_ns", JSON_INTEGER, .value = &series.think_ns },
        { "after", JSON_ARRAY, .value = &after },
        { "count", JSON_INTEGER, &series.count, .min = 1, .max = INT64_MAX },
        { "every_ns", JSON_INTEGER, .value = &series.every_ns },
        { "until_ns", JSON_INTEGER, &series.until_ns, .min = 1, .max = INT64_MAX },
        { "leased", JSON_BOOL, .value = &series.leased },
        term_json_field(TERM_PRIORITY, &series.terms.priority),
        term_json_field(TERM_DEADLINE, &series.terms.deadline_ns),
        term_json_field(TERM_CUS, &series.terms.cus),
        { "cu_mask", JSON_STRING, .value = &mask },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    series.closed_loop = series.think_ns >= 0;
    series.think_ns = MAX(series.think_ns, 0);
    if (r == 0 && series.until_ns && !series.closed_loop)
        r = fail(why, -EINVAL, "\"until_ns\" ends a closed loop, so it needs \"think_ns\"");
    if (r == 0)
        r = find_queue(trace, queue, &series.queue, why);
    if (r == 0)
        r = finish_terms(trace, &series.terms, mask, why);
    if (r == 0 && steps)
        r = read_steps(trace, &series, steps, why);
    if (r == 0 && label && *label)
        r = read_label(trace, &series, label, why);
    if (r == 0 && after)
        r = read_after(trace, &series, after, why);
    if (r == 0 && receipt)
        r = read_receipt(trace, &series, receipt, why);
    return r < 0 ? r : trace_add_series(trace, &series, why);
}

static int read_block(struct trace_block *block, const cJSON *triple, struct reason *why)
{
    int64_t cu = 0;
    const struct json_field fields[] = {
        { "start_ns", JSON_INTEGER, .value = &block->start_ns },
        { "end_ns", JSON_INTEGER, .value = &block->end_ns },
        { "cu", JSON_INTEGER, &cu, .max = CU_MAX - 1 },
    };
    int r = 0;

    if (!cJSON_IsArray(triple) || cJSON_GetArraySize(triple) != ARRAY_SIZE(fields))
        return fail(why, -EINVAL, "expected [start_ns, end_ns, cu]");
    for (int i = 0; r == 0 && i < (int)ARRAY_SIZE(fields); i++)
        r = json_read_value(cJSON_GetArrayItem(triple, i), &fields[i], why);
    block->cu = (uint32_t)cu;
    if (r == 0 && block->end_ns < block->start_ns)
        return fail(why, -EINVAL, "it ends before it starts");
    return r;
}

static int read_block_list(struct trace *trace, struct trace_launch *launch, const cJSON *array,
                           struct reason *why)
{
    struct trace_block *blocks = calloc((size_t)cJSON_GetArraySize(array) + 1, sizeof(*blocks));
    int r = 0;

    if (!blocks)
        return fail_no_memory(why);
    for (const cJSON *triple = array->child; r == 0 && triple; triple = triple->next)
        r = read_block(&blocks[launch->block_count++], triple, why);
    if (r == 0)
        launch->blocks = trace_keep(trace, blocks, launch->block_count * sizeof(*blocks));
    free(blocks);
    if (r < 0)
        return fail_in(why, r, "block %zu", launch->block_count);
    return launch->blocks ? 0 : fail_no_memory(why);
}

int trace_read_blocks(struct trace *trace, const cJSON *record, struct reason *why)
{
    struct trace_launch launch = { 0 };
    const char *type, *queue = "";
    const cJSON *blocks = NULL;
    int64_t threads = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "queue", JSON_STRING, &queue, .required = true },
        { "job", JSON_INTEGER, .value = &launch.job },
        { "kernel", JSON_STRING, .value = &launch.kernel },
        { "threads", JSON_INTEGER, &threads, .max = UINT32_MAX },
        { "blocks", JSON_ARRAY, &blocks, .required = true },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    launch.threads = (uint32_t)threads;
    if (r == 0)
        r = find_queue(trace, queue, &launch.queue, why);
    if (r == 0)
        r = trace_keep_text(trace, &launch.kernel, why);
    if (r == 0 && blocks)
        r = read_block_list(trace, &launch, blocks, why);
    return r < 0 ? r
                 : array_append((void *)&trace->launches, &trace->launch_count, &launch,
                                sizeof(launch), why);
}

int trace_read_dropped(struct trace *trace, const cJSON *record, struct reason *why)
{
    const char *type;
    int64_t count = 0;
    const struct json_field fields[] = {
        { "type", JSON_STRING, .value = &type },
        { "count", JSON_INTEGER, &count, .required = true },
    };
    int r = json_read_object(record, fields, ARRAY_SIZE(fields), why);

    trace->dropped += (uint64_t)count;
    return r;
}
