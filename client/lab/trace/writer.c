#include "client/lab/trace/writer.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/output_file.h"
#include "base/text.h"
#include "core/contract_json.h"

enum {
    BLOCKS_PER_LINE = 1000,
};

/* Clamps the number to the largest that a reader accepts. */
static void put_number(struct trace_writer *writer, const char *key, int64_t value)
{
    json_put_integer(&writer->json, key, MIN(value, JSON_INTEGER_MAX));
}

static void put_unless(struct trace_writer *writer, const char *key, int64_t value, int64_t usual)
{
    if (value != usual)
        put_number(writer, key, value);
}

static void put_flag(struct trace_writer *writer, const char *key, bool value)
{
    if (value)
        json_put_bool(&writer->json, key, true);
}

static void put_text(struct trace_writer *writer, const char *key, const char *text)
{
    if (text && *text)
        json_put_string(&writer->json, key, text);
}

static void put_mask(struct trace_writer *writer, const struct cu_set *set)
{
    char text[4 * CU_MAX];

    if (set && cu_set_word_count(set))
        put_text(writer, "cu_mask", cu_set_format(set, text, sizeof(text)));
}

static void begin_record(struct trace_writer *writer, const char *type)
{
    json_begin_object(&writer->json, NULL);
    put_text(writer, "type", type);
}

static void note_write_error(struct trace_writer *writer)
{
    if (!writer->error)
        writer->error =
            fail_errno(&writer->why, "cannot write %s", writer->path ? writer->path : "the trace");
}

static void end_record(struct trace_writer *writer)
{
    json_end_object(&writer->json);
    if (ferror_unlocked(writer->file))
        note_write_error(writer);
}

/* The file. */

void trace_writer_start(struct trace_writer *writer, FILE *file, const struct trace_header *header)
{
    *writer = (struct trace_writer){ .file = file };
    writer->json = (struct json_writer){ .out = file, .layout = JSON_COMPACT, .plain_utf8 = true };
    begin_record(writer, "header");
    put_text(writer, "format", "gpuarb-trace");
    put_number(writer, "version", TRACE_VERSION);
    put_text(writer, "origin", header->origin);
    put_text(writer, "title", header->title);
    put_text(writer, "policy", header->policy);
    put_flag(writer, "preemption", header->preemption);
    end_record(writer);
}

int trace_writer_open(struct trace_writer *writer, const char *path,
                      const struct trace_header *header, struct reason *why)
{
    int fd = output_open_directly(path), r;
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file) {
        r = fail_errno(why, "cannot create %s", path);
        if (fd >= 0)
            close(fd);
        return r;
    }
    trace_writer_start(writer, file, header);
    writer->path = strcmp(path, "-") == 0 ? "the trace" : path;
    return 0;
}

int trace_writer_flush(struct trace_writer *writer, struct reason *why)
{
    if (fflush(writer->file) != 0)
        note_write_error(writer);
    if (writer->error)
        *why = writer->why;
    return writer->error;
}

void trace_writer_abandon(struct trace_writer *writer)
{
    if (writer->path && fclose(writer->file) != 0)
        note_write_error(writer);
    while (writer->queue_count)
        free(writer->queue_names[--writer->queue_count]);
    free((void *)writer->queue_names);
    writer->queue_names = NULL;
    map_clear(&writer->queue_names_by_hash);
    map_clear(&writer->runs);
    trace_free(&writer->declared);
    writer->file = NULL;
    writer->path = NULL;
}

int trace_writer_close(struct trace_writer *writer, struct reason *why)
{
    begin_record(writer, "end");
    end_record(writer);
    trace_writer_flush(writer, why);
    trace_writer_abandon(writer);
    if (writer->error)
        *why = writer->why;
    return writer->error;
}

/* Records. */

void trace_write_device(struct trace_writer *writer, const struct trace_device *device)
{
    begin_record(writer, "device");
    put_number(writer, "index", device->index);
    put_text(writer, "name", device->name);
    put_text(writer, "uuid", device->uuid);
    put_text(writer, "backend", device->backend);
    put_unless(writer, "cus", device->cus, 0);
    end_record(writer);
}

size_t trace_write_tenant(struct trace_writer *writer, const struct trace_tenant *tenant)
{
    struct trace *declared = &writer->declared;
    struct trace_tenant plain = *tenant;
    size_t known = trace_find_tenant(declared, text_make_plain(plain.name));

    if (known)
        return known;
    if (!writer->error)
        writer->error = trace_add_tenant(declared, &plain, &writer->why);
    begin_record(writer, "tenant");
    put_text(writer, "name", plain.name);
    put_unless(writer, "weight", plain.weight, 0);
    put_unless(writer, "cap", plain.cap, 0);
    put_unless(writer, "min", plain.min, 0);
    put_text(writer, "priority_scope", plain.has_own_priorities ? "tenant" : NULL);
    put_unless(writer, "priority", plain.priority, 0);
    put_text(writer, "user", *plain.user ? text_make_plain(plain.user) : NULL);
    put_unless(writer, "user_weight", plain.user_weight, 0);
    end_record(writer);
    return declared->tenant_count;
}

/* Omits the defaults, and what a reader would refuse, such as a count of CUs beside a mask. */
static void put_contract(struct trace_writer *writer, struct contract contract)
{
    contract.cu_count = contract.has_mask ? 0 : contract.cu_count;
    contract.has_mask &= cu_set_count(&contract.mask) > 0;
    for_each_term (term) {
        int64_t value = term_get(term, &contract);

        if (term->kind == TERM_DURATION)
            put_unless(writer, term->key, value, 0);
        else if (value && (term->kind != TERM_CHOICE || term_choice_name(term, value)))
            term_put_json(term, &contract, &writer->json);
    }
}

/* Declares the run unless an earlier queue has had it. Returns the run's name in this file. */
static const char *declare_run(struct trace_writer *writer, const struct trace_run *given)
{
    struct trace_run *run = map_get(&writer->runs, (uintptr_t)given);
    char name[NAME_MAX_BYTES + 1];

    if (run || writer->error)
        return run ? run->name : NULL;
    snprintf(name, sizeof(name), "%s", *given->name ? given->name : "run");
    for (size_t n = writer->runs.count + 1;
         trace_find_run(&writer->declared, text_make_plain(name)); n++)
        snprintf(name, sizeof(name), "%.*s#%zu", (int)text_length_within(given->name, 40),
                 given->name, n);
    writer->error = trace_add_run(&writer->declared, name, &given->contract, &run, &writer->why);
    if (!writer->error && map_put(&writer->runs, (uintptr_t)given, run) < 0)
        writer->error = fail_no_memory(&writer->why);
    if (writer->error)
        return NULL;
    begin_record(writer, "run");
    put_text(writer, "name", run->name);
    put_contract(writer, run->contract);
    end_record(writer);
    return run->name;
}

/* Returns the map key that the name has, or would get. Hash collisions take the next free key. */
static uint64_t key_of(const struct map *names, const char *name)
{
    uint64_t key = hash_bytes(0, name, strlen(name));

    for (const char *other; (other = map_get(names, key)) && strcmp(other, name) != 0;)
        key++;
    return key;
}

static bool is_taken(const void *names, const char *name)
{
    return map_get(names, key_of(names, name));
}

static int keep_queue_name(struct trace_writer *writer, const char *name)
{
    struct map *names = &writer->queue_names_by_hash;
    char *kept = strdup(name);

    if (!kept || array_append((void *)&writer->queue_names, &writer->queue_count, (void *)&kept,
                              sizeof(kept), &writer->why) < 0) {
        free(kept);
        return fail_no_memory(&writer->why);
    }
    return map_put(names, key_of(names, name), kept) < 0 ? fail_no_memory(&writer->why) : 0;
}

const char *trace_writer_queue_name(const struct trace_writer *writer, size_t queue)
{
    return queue < writer->queue_count ? writer->queue_names[queue] : "";
}

size_t trace_write_queue(struct trace_writer *writer, const struct trace_queue *queue)
{
    struct trace *declared = &writer->declared;
    const char *run = queue->run ? declare_run(writer, queue->run) : NULL;
    const char *class_run = queue->class_run ? declare_run(writer, queue->class_run) : NULL;
    struct trace_queue unique = *queue;
    struct contract own = queue->contract;

    if (queue->stands_for_run)
        contract_copy_shared(&own, &(const struct contract){ 0 });
    trace_make_name_unique(unique.name, is_taken, &writer->queue_names_by_hash);
    if (!writer->error)
        writer->error = keep_queue_name(writer, unique.name);
    if (writer->error)
        return 0;
    begin_record(writer, "queue");
    put_text(writer, "name", unique.name);
    put_text(writer, "device", queue->device);
    put_text(writer, "tenant", queue->tenant ? declared->tenants[queue->tenant - 1].name : NULL);
    put_text(writer, "run", run);
    put_text(writer, "class", text_make_plain(unique.class_name));
    put_unless(writer, "class_min", queue->class_min, 0);
    put_text(writer, "class_run", class_run);
    put_contract(writer, own);
    put_text(writer, "client", queue->client);
    put_unless(writer, "pid", queue->pid, 0);
    end_record(writer);
    return writer->queue_count - 1;
}

static void put_steps(struct trace_writer *writer, const struct trace_step *steps, size_t count)
{
    json_begin_array(&writer->json, "steps");
    for (const struct trace_step *step = steps; step < steps + count; step++) {
        json_begin_object(&writer->json, NULL);
        put_number(writer, trace_step_keys[step->kind], step->amount);
        put_unless(writer, "count", MAX(step->count, 1), 1);
        if (step->kind == TRACE_KERNEL && step->block_ns)
            put_unless(writer, "block_ns", MAX(step->block_ns, USEC), TRACE_BLOCK_NS);
        if (step->kind == TRACE_KERNEL)
            put_flag(writer, "sliceable", step->sliceable);
        else
            put_unless(writer, "took_ns", step->took_ns, 0);
        put_unless(writer, "gap_ns", step->gap_ns, 0);
        put_text(writer, "name", step->name);
        json_end_object(&writer->json);
    }
    json_end_array(&writer->json);
}

static void put_receipt(struct trace_writer *writer, const struct trace_receipt *receipt)
{
    json_begin_object(&writer->json, "receipt");
    put_text(writer, "outcome", trace_outcome_names[receipt->outcome - TRACE_OK]);
    put_unless(writer, "grant_ns", receipt->grant_ns, TRACE_UNKNOWN);
    put_unless(writer, "start_ns", receipt->start_ns, TRACE_UNKNOWN);
    put_unless(writer, "end_ns", receipt->end_ns, TRACE_UNKNOWN);
    put_unless(writer, "kernels_ns", receipt->kernels_ns, 0);
    put_unless(writer, "transfers_ns", receipt->transfers_ns, 0);
    put_unless(writer, "held_ns", receipt->held_ns, 0);
    put_text(writer, "held_by", receipt->held_by);
    put_mask(writer, receipt->cus);
    json_end_object(&writer->json);
}

static void put_after(struct trace_writer *writer, const int64_t *ids, size_t count)
{
    json_begin_array(&writer->json, "after");
    for (size_t i = 0; i < count; i++)
        put_number(writer, NULL, ids[i]);
    json_end_array(&writer->json);
}

void trace_write_job(struct trace_writer *writer, const struct trace_series *series)
{
    if (writer->error)
        return;
    begin_record(writer, "job");
    put_text(writer, "queue", writer->queue_names[series->queue]);
    put_unless(writer, "id", series->id, 0);
    put_text(writer, "label", series->label);
    put_number(writer, "release_ns", series->release_ns);
    put_unless(writer, "count", MAX(series->count, 1), 1);
    put_unless(writer, "every_ns", series->every_ns, 0);
    if (series->after_count)
        put_after(writer, series->after, series->after_count);
    if (series->closed_loop)
        put_number(writer, "think_ns", series->think_ns);
    put_unless(writer, "until_ns", series->until_ns, 0);
    if (series->terms.has_priority)
        put_number(writer, "priority", series->terms.priority);
    put_unless(writer, "deadline_ns", series->terms.deadline_ns, 0);
    put_unless(writer, "cus", series->terms.cus, 0);
    put_mask(writer, series->terms.cu_mask);
    put_flag(writer, "leased", series->leased);
    put_steps(writer, series->steps, series->step_count);
    if (series->receipt.outcome != TRACE_NO_RECEIPT)
        put_receipt(writer, &series->receipt);
    end_record(writer);
}

void trace_write_blocks(struct trace_writer *writer, const struct trace_launch *launch)
{
    for (size_t i = 0; !writer->error && i < launch->block_count;) {
        begin_record(writer, "blocks");
        put_text(writer, "queue", writer->queue_names[launch->queue]);
        put_unless(writer, "job", launch->job, 0);
        put_text(writer, "kernel", launch->kernel);
        put_unless(writer, "threads", launch->threads, 0);
        json_begin_array(&writer->json, "blocks");
        do {
            json_begin_array(&writer->json, NULL);
            put_number(writer, NULL, launch->blocks[i].start_ns);
            put_number(writer, NULL, launch->blocks[i].end_ns);
            put_number(writer, NULL, launch->blocks[i].cu);
            json_end_array(&writer->json);
        } while (++i < launch->block_count && i % BLOCKS_PER_LINE);
        json_end_array(&writer->json);
        end_record(writer);
    }
}

void trace_write_dropped(struct trace_writer *writer, uint64_t count)
{
    begin_record(writer, "dropped");
    put_number(writer, "count", (int64_t)count);
    end_record(writer);
}
