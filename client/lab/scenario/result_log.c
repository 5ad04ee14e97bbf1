#include "client/lab/scenario/result_log.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json_writer.h"
#include "base/output_file.h"

/* Follows the last record until the run ends, so that the log is valid JSON at all times. */
static const char provisional_ending[] = "\n],\n\"error\": \"the run has not ended\"\n}\n";

/* The next part of the log, which is built in memory and then written at once. */
struct log_chunk {
    struct json_writer json;
    char *text;
    size_t bytes;
};

void result_log_make_folders(const char *path)
{
    char folder[PATH_MAX];

    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
}

int result_log_open(struct result_log *log, const struct run_context *context,
                    const struct scenario_entry *entry, struct reason *why)
{
    result_log_make_folders(entry->log_name);
    *log = (struct result_log){
        .context = context,
        .entry = entry,
        .fd = open(entry->log_name, O_WRONLY | O_CREAT | O_CLOEXEC | O_EXCL, 0666),
    };
    log->created = log->fd >= 0;
    log->is_stream =
        !log->created && strcmp(entry->log_name, "-") != 0 && output_is_stream(entry->log_name);
    if (log->is_stream)
        log->fd = output_open_directly(entry->log_name);
    else if (!log->created)
        log->fd = open(entry->log_name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (log->fd < 0)
        return fail_errno(why, "cannot write %s", entry->log_name);
    return 0;
}

void result_log_close(struct result_log *log)
{
    if (log->fd >= 0)
        close(log->fd);
    if (log->created && !log->settled)
        unlink(log->entry->log_name);
}

/* Writing. */

static bool can_rewrite(const struct result_log *log)
{
    return !log->is_stream;
}

/* Writes the text after the settled part of the log, replacing whatever followed that part. */
static int put(const struct result_log *log, const char *text, size_t bytes, struct reason *why)
{
    off_t end = log->settled + (off_t)bytes;

    for (ssize_t written = 0; bytes > 0; text += written, bytes -= (size_t)written) {
        written = can_rewrite(log) ? pwrite(log->fd, text, bytes, end - (off_t)bytes)
                                   : write(log->fd, text, bytes);
        if (written < 0)
            return fail_errno(why, "cannot write %s", log->entry->log_name);
    }
    if (can_rewrite(log) && ftruncate(log->fd, end) < 0)
        return fail_errno(why, "cannot write %s", log->entry->log_name);
    return 0;
}

static int chunk_open(struct log_chunk *chunk, const struct result_log *log, struct reason *why)
{
    chunk->json = (struct json_writer){ .layout = JSON_SPACED };
    if (log->settled) { /* continue inside the "times" array */
        chunk->json.depth = 2;
        chunk->json.after_value = true;
    }
    chunk->json.out = open_memstream(&chunk->text, &chunk->bytes);
    return chunk->json.out ? 0 : fail_no_memory(why);
}

static int chunk_put(struct log_chunk *chunk, struct result_log *log, bool last, struct reason *why)
{
    const char *ending = can_rewrite(log) && !last ? provisional_ending : "";
    bool whole = fputs(ending, chunk->json.out) >= 0 && !ferror(chunk->json.out);
    int r = fclose(chunk->json.out) == 0 && whole ? put(log, chunk->text, chunk->bytes, why)
                                                  : fail_no_memory(why);

    if (r == 0)
        log->settled += (off_t)(chunk->bytes - strlen(ending));
    free(chunk->text);
    return r;
}

/* Values. */

/* Returns the writer, set to put the next value on a new line. */
static struct json_writer *on_new_line(struct log_chunk *chunk)
{
    json_break_line(&chunk->json);
    return &chunk->json;
}

/* Writes an instant as seconds from the start of the run. An instant that is not set stays 0. */
static void put_instant(struct json_writer *json, const struct result_log *log, const char *key,
                        int64_t ns)
{
    json_put_decimal(json, key, ns ? ns - log->context->origin_ns : 0, 9);
}

static void put_span(struct json_writer *json, const struct result_log *log, const char *key,
                     struct span span)
{
    json_begin_array(json, key);
    put_instant(json, log, NULL, span.start_ns);
    put_instant(json, log, NULL, span.end_ns);
    json_end_array(json);
}

/* Records. */

int result_log_begin(struct result_log *log, const struct plugin_identity *identity,
                     struct reason *why)
{
    const struct run_context *context = log->context;
    int64_t release_us = (log->entry->release_ns + USEC / 2) / USEC;
    struct log_chunk chunk;
    int r = chunk_open(&chunk, log, why);

    if (r < 0)
        return r;
    json_begin_object(&chunk.json, NULL);
    json_put_string(on_new_line(&chunk), "scenario_name", context->config->name);
    json_put_string(on_new_line(&chunk), "plugin_name", identity->title);
    if (log->entry->label)
        json_put_string(on_new_line(&chunk), "label", log->entry->label);
    json_put_decimal(on_new_line(&chunk), "release_time", release_us, 6);
    json_put_integer(on_new_line(&chunk), "compute_unit_count", context->device.cus);
    json_put_integer(on_new_line(&chunk), "threads_per_compute_unit", context->threads_per_cu);
    json_put_integer(on_new_line(&chunk), "clock_rate", CLOCK_RATE);
    json_put_integer(on_new_line(&chunk), "warp_size", context->warp_size);
    json_put_integer(on_new_line(&chunk), "starting_clock", 0);
    json_put_integer(on_new_line(&chunk), "PID", identity->pid);
    if (!context->config->use_processes)
        json_put_integer(on_new_line(&chunk), "TID", identity->tid);
    json_begin_array(on_new_line(&chunk), "times");
    json_begin_object(&chunk.json, NULL); /* the format starts with an empty record */
    json_end_object(&chunk.json);
    return chunk_put(&chunk, log, false, why);
}

static void put_cpu_record(struct json_writer *json, const struct result_log *log,
                           const struct iteration_record *record)
{
    json_begin_object(json, NULL);
    put_span(json, log, "copy_in_times", record->phases[PHASE_COPY_IN]);
    put_span(json, log, "execute_times", record->phases[PHASE_EXECUTE]);
    put_span(json, log, "copy_out_times", record->phases[PHASE_COPY_OUT]);
    put_span(json, log, "cpu_times", record->whole);
    json_put_integer(json, "cpu_core", record->cpu_core);
    if (log->entry->period_ns)
        put_instant(json, log, "release", record->release_ns);
    if (record->deadline_ns) {
        put_instant(json, log, "deadline", record->deadline_ns);
        json_put_bool(json, "deadline_missed", iteration_is_late(record));
    }
    json_end_object(json);
}

/* The format has millions of cycles, with nine decimals. */
static void put_cycles(struct json_writer *json, uint64_t cycles)
{
    json_put_unsigned_decimal(json, NULL, cycles, 6);
    fputs_unlocked("000", json->out);
}

/* These arrays are most of a log, so their elements have no spaces between them. */
static void put_blocks(struct json_writer *json, const struct block_stamp *stamps, size_t count,
                       bool with_cus)
{
    json_begin_array(json, "block_times");
    json->layout = JSON_COMPACT;
    for (size_t i = 0; i < count; i++) {
        put_cycles(json, stamps[i].start_ns);
        put_cycles(json, stamps[i].end_ns);
    }
    json->layout = JSON_SPACED;
    json_end_array(json);
    if (!with_cus)
        return;
    json_begin_array(json, "block_cus");
    json->layout = JSON_COMPACT;
    for (size_t i = 0; i < count; i++)
        json_put_count(json, NULL, stamps[i].cu);
    json->layout = JSON_SPACED;
    json_end_array(json);
}

static void put_kernel_record(struct json_writer *json, const struct result_log *log,
                              const struct step_record *step, const struct block_stamp *stamps)
{
    json_begin_object(json, NULL);
    if (step->titled)
        json_put_string(json, "kernel_name", step->title);
    json_put_integer(json, "block_count", step->blocks);
    json_put_integer(json, "thread_count", step->threads);
    json_put_integer(json, "shared_memory", step->shared_bytes);
    json_begin_array(json, "kernel_launch_times");
    for (size_t i = 0; i < ARRAY_SIZE(step->launch_ns); i++)
        put_instant(json, log, NULL, step->launch_ns[i]);
    json_end_array(json);
    put_blocks(json, stamps, log->context->config->omit_block_times ? 0 : step->stamp_count,
               log->entry->work.workload);
    json_end_object(json);
}

int result_log_add(struct result_log *log, const struct iteration *iteration, struct reason *why)
{
    const struct block_stamp *stamps = iteration->stamps;
    struct log_chunk chunk;
    int r = chunk_open(&chunk, log, why);

    if (r < 0)
        return r;
    put_cpu_record(on_new_line(&chunk), log, &iteration->record);
    for (size_t i = 0; i < iteration->record.step_count;
         stamps += iteration->steps[i++].stamp_count)
        if (iteration->steps[i].logged)
            put_kernel_record(on_new_line(&chunk), log, &iteration->steps[i], stamps);
    r = chunk_put(&chunk, log, false, why);
    log->misses += r == 0 && iteration_is_late(&iteration->record);
    return r;
}

static int put_ending(struct result_log *log, const char *error, struct reason *why)
{
    struct log_chunk chunk;
    int r = chunk_open(&chunk, log, why);

    if (r < 0)
        return r;
    json_end_array(on_new_line(&chunk));
    if (log->entry->deadline_ns)
        json_put_count(on_new_line(&chunk), "deadline_misses", log->misses);
    if (error)
        json_put_string(on_new_line(&chunk), "error", error);
    json_end_object(on_new_line(&chunk));
    return chunk_put(&chunk, log, true, why);
}

int result_log_end(struct result_log *log, const char *error, struct reason *why)
{
    struct plugin_identity unloaded = { .pid = 0 };
    struct reason again;
    int r;

    snprintf(unloaded.title, sizeof(unloaded.title), "%s", log->entry->filename);
    r = log->settled ? 0 : result_log_begin(log, &unloaded, why);
    if (r < 0)
        return r;
    r = put_ending(log, error, why);
    if (r < 0 && can_rewrite(log)) /* the old ending fits even on a full disk */
        put(log, provisional_ending, strlen(provisional_ending), &again);
    return r;
}
