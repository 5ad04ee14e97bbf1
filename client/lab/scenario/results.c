#include "client/lab/scenario/results.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/output_file.h"
#include "client/ctl/command.h"

/* Fails if the path is the config file, or one of the logs that have been opened so far. */
static int check_unused(const struct scenario_results *results, const char *path,
                        const char *config_path, struct reason *why)
{
    if (paths_are_one_file(path, config_path))
        return fail(why, -EINVAL, "%s is the scenario itself", path);
    for (size_t i = 0; i < results->entry_count; i++)
        if (paths_are_one_file(path, results->entries[i].log.entry->log_name))
            return fail(why, -EINVAL, "%s is already the log of plugins[%zu]", path, i);
    return 0;
}

int scenario_results_open_logs(struct scenario_results *results, const struct run_context *context,
                               const char *config_path, struct reason *why)
{
    const struct scenario_config *config = context->config;

    results->context = context;
    results->entries = calloc(config->entry_count, sizeof(*results->entries));
    if (!results->entries)
        return fail_no_memory(why);
    for (size_t i = 0; i < config->entry_count; i++) {
        const struct scenario_entry *entry = &config->entries[i];
        int r = check_unused(results, entry->log_name, config_path, why);

        if (r == 0)
            r = result_log_open(&results->entries[results->entry_count++].log, context, entry, why);
        if (r < 0)
            return fail_in(why, r, "plugins[%zu]: \"log_name\"", i);
    }
    return 0;
}

int scenario_results_open_trace(struct scenario_results *results, const char *path,
                                const char *config_path, struct reason *why)
{
    int r = check_unused(results, path, config_path, why);

    if (r < 0)
        return fail_in(why, r, "cannot write the trace");
    result_log_make_folders(path);
    results->trace_path = path;
    return tracer_open(&results->tracer, results->context, path, why);
}

void scenario_results_free(struct scenario_results *results)
{
    for (size_t i = 0; i < results->entry_count; i++)
        result_log_close(&results->entries[i].log);
    free(results->entries);
    if (results->tracer.writer.file)
        trace_writer_abandon(&results->tracer.writer);
}

const char *scenario_results_first_file(const struct scenario_results *results)
{
    struct stat file;

    for (size_t i = 0; i < results->entry_count; i++) {
        const char *path = results->entries[i].log.entry->log_name;

        if (lstat(path, &file) == 0 && S_ISREG(file.st_mode))
            return path;
    }
    return NULL;
}

void scenario_results_fail(struct scenario_results *results, int error, const char *format, ...)
{
    va_list args;

    barriers_stop(results->context->barriers);
    if (results->error)
        return;
    results->error = error;
    va_start(args, format);
    vsnprintf(results->why.text, sizeof(results->why.text), format, args);
    va_end(args);
}

/*
 * A block on AMD reports only a hardware id. Each new id gets the lowest unused CU number in the
 * entry's mask.
 */
static uint64_t number_cu(struct scenario_results *results, const struct scenario_entry *entry,
                          uint64_t id)
{
    uint16_t *number = &results->number_of[id % HARDWARE_IDS];

    if (!*number) {
        struct cu_set unused = entry->cus;
        unsigned cu;

        cu_set_subtract(&unused, &results->numbered);
        cu = cu_set_next(cu_set_count(&unused) ? &unused : &entry->cus, 0);
        cu_set_add(&results->numbered, cu);
        *number = (uint16_t)(cu + 1);
    }
    return *number - 1u;
}

/* Shifts all the blocks of a kernel by the same offset, which keeps their durations exact. */
static void convert_times(struct scenario_results *results, const struct step_record *step,
                          struct block_stamp *stamps)
{
    struct span extent = { INT64_MAX, 0 };
    uint64_t offset;

    for (size_t i = 0; i < step->stamp_count; i++) {
        extent.start_ns = MIN(extent.start_ns, (int64_t)stamps[i].start_ns);
        extent.end_ns = MAX(extent.end_ns, (int64_t)stamps[i].end_ns);
    }
    offset = (uint64_t)(gpu_clock_convert(&results->clock, extent, step->job).start_ns -
                        results->context->origin_ns - extent.start_ns);
    for (size_t i = 0; i < step->stamp_count; i++) {
        stamps[i].end_ns = MAX(stamps[i].end_ns, stamps[i].start_ns) + offset;
        stamps[i].start_ns += offset;
    }
}

/*
 * Converts the block stamps that built-in kernels write. Times become relative to the start of the
 * run, and hardware ids become the CU numbers that masks use.
 */
static void convert_blocks(struct scenario_results *results, const struct scenario_entry *entry,
                           struct iteration *iteration)
{
    struct block_stamp *stamps = iteration->stamps;
    bool by_id = run_context_has_backend(results->context, "hip");

    for (size_t i = 0; i < iteration->record.step_count;
         stamps += iteration->steps[i++].stamp_count)
        if (iteration->steps[i].stamp_count)
            convert_times(results, &iteration->steps[i], stamps);
    for (size_t i = 0; by_id && i < iteration->record.stamp_count; i++)
        iteration->stamps[i].cu = number_cu(results, entry, iteration->stamps[i].cu);
}

static int take_iteration(struct scenario_results *results, struct entry_result *result,
                          struct iteration iteration, struct reason *why)
{
    const struct scenario_entry *entry = result->log.entry;
    int r;

    if (entry->work.workload)
        convert_blocks(results, entry, &iteration);
    r = result_log_add(&result->log, &iteration, why);
    if (r < 0)
        return r;
    histogram_add(&result->response, iteration.record.whole.end_ns - iteration.record.release_ns);
    if (!results->trace_path)
        return 0;
    return tracer_add(&results->tracer, entry, &iteration, &result->traced, why);
}

void scenario_results_take(struct scenario_results *results, size_t entry,
                           struct instance_message *message)
{
    struct entry_result *result = &results->entries[entry];
    struct reason why;
    int r = 0;

    switch (message->kind) {
    case MESSAGE_LOADED:
        if (results->trace_path)
            tracer_declare(&results->tracer, result->log.entry, message->identity.pid,
                           &result->traced);
        r = result_log_begin(&result->log, &message->identity, &why);
        break;
    case MESSAGE_ITERATION:
        if (result->log.settled)
            r = take_iteration(results, result, message_iteration(message), &why);
        break;
    case MESSAGE_ENDED:
        result->ended = true;
        result->complete = message->end.error == 0;
        why = message->end.why;
        /* An instance that was merely stopped gives no reason. */
        r = why.text[0] ? message->end.error : 0;
        break;
    }
    if (r < 0)
        scenario_results_fail(results, r, "plugins[%zu] (%s): %s", entry, result->log.entry->name,
                              why.text);
}

int scenario_results_end(struct scenario_results *results, struct reason *why)
{
    for (size_t i = 0; i < results->entry_count; i++)
        if (!results->entries[i].complete)
            scenario_results_fail(results, -EINTR, "the run was interrupted");
    if (results->trace_path && trace_writer_close(&results->tracer.writer, why) < 0)
        scenario_results_fail(results, -EIO, "%s", why->text);
    for (size_t i = 0; i < results->entry_count; i++) {
        struct entry_result *result = &results->entries[i];

        if (result_log_end(&result->log, results->error ? results->why.text : NULL, why) < 0)
            scenario_results_fail(results, -EIO, "%s", why->text);
        if (result->traced.blocks_left_out)
            notice("%s: the trace has its first %ju blocks, and not the other %ju",
                   result->log.entry->name, (uintmax_t)result->traced.blocks,
                   (uintmax_t)result->traced.blocks_left_out);
    }
    *why = results->why;
    return results->error;
}
