#include "client/lab/scenario/results.h"

#include <stdarg.h>
#include <stdlib.h>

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

static int take_iteration(struct scenario_results *results, struct entry_result *result,
                          struct iteration iteration, struct reason *why)
{
    const struct scenario_entry *entry = result->log.entry;
    int r;

    if (entry->work.workload)
        blocks_convert(&results->converter, results->context, entry, &iteration);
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
