#include "client/lab/scenario/results.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/output_file.h"
#include "client/ctl/command.h"

/* Against the logs that are open so far. */
static int check_unused(const struct ledger *ledger, const char *path, const char *config_path,
                        struct reason *why)
{
    if (paths_are_one_file(path, config_path))
        return fail(why, -EINVAL, "%s is the scenario itself", path);
    for (size_t i = 0; i < ledger->account_count; i++)
        if (paths_are_one_file(path, ledger->accounts[i].log.entry->log_name))
            return fail(why, -EINVAL, "%s is already the log of plugins[%zu]", path, i);
    return 0;
}

int ledger_open_logs(struct ledger *ledger, const struct stage *stage, const char *config_path,
                     struct reason *why)
{
    const struct scenario_config *config = stage->config;

    ledger->stage = stage;
    ledger->accounts = calloc(config->entry_count, sizeof(*ledger->accounts));
    if (!ledger->accounts)
        return fail_no_memory(why);
    for (size_t i = 0; i < config->entry_count; i++) {
        const struct entry *entry = &config->entries[i];
        int r = check_unused(ledger, entry->log_name, config_path, why);

        if (r == 0)
            r = result_log_open(&ledger->accounts[ledger->account_count++].log, stage, entry, why);
        if (r < 0)
            return fail_in(why, r, "plugins[%zu]: \"log_name\"", i);
    }
    return 0;
}

int ledger_open_trace(struct ledger *ledger, const char *path, const char *config_path,
                      struct reason *why)
{
    int r = check_unused(ledger, path, config_path, why);

    if (r < 0)
        return fail_in(why, r, "cannot write the trace");
    make_parent_folders(path);
    ledger->trace_path = path;
    return tracer_open(&ledger->tracer, ledger->stage, path, why);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->account_count; i++)
        result_log_close(&ledger->accounts[i].log);
    free(ledger->accounts);
    if (ledger->tracer.writer.file)
        trace_writer_abandon(&ledger->tracer.writer);
}

const char *ledger_first_file(const struct ledger *ledger)
{
    struct stat file;

    for (size_t i = 0; i < ledger->account_count; i++) {
        const char *path = ledger->accounts[i].log.entry->log_name;

        if (lstat(path, &file) == 0 && S_ISREG(file.st_mode))
            return path;
    }
    return NULL;
}

void ledger_fail(struct ledger *ledger, int error, const char *format, ...)
{
    va_list args;

    rally_stop(ledger->stage->rally);
    if (ledger->error)
        return;
    ledger->error = error;
    va_start(args, format);
    vsnprintf(ledger->why.text, sizeof(ledger->why.text), format, args);
    va_end(args);
}

static int take_iteration(struct ledger *ledger, struct account *account,
                          struct iteration iteration, struct reason *why)
{
    const struct entry *entry = account->log.entry;
    int r;

    if (entry->work.workload)
        blocks_convert(&ledger->frame, ledger->stage, entry, &iteration);
    r = result_log_add(&account->log, &iteration, why);
    if (r < 0)
        return r;
    histogram_add(&account->response, iteration.record.whole.end_ns - iteration.record.release_ns);
    if (!ledger->trace_path)
        return 0;
    return tracer_add(&ledger->tracer, entry, &iteration, &account->traced, why);
}

void ledger_take(struct ledger *ledger, size_t entry, struct bulletin *bulletin)
{
    struct account *account = &ledger->accounts[entry];
    struct reason why;
    int r = 0;

    switch (bulletin->kind) {
    case BULLETIN_LOADED:
        if (ledger->trace_path)
            tracer_declare(&ledger->tracer, account->log.entry, bulletin->identity.pid,
                           &account->traced);
        r = result_log_begin(&account->log, &bulletin->identity, &why);
        break;
    case BULLETIN_ITERATION:
        if (account->log.settled)
            r = take_iteration(ledger, account, bulletin_iteration(bulletin), &why);
        break;
    case BULLETIN_ENDED:
        account->ended = true;
        account->complete = bulletin->end.error == 0;
        why = bulletin->end.why;
        r = why.text[0] ? bulletin->end.error : 0; /* one that was only stopped has no reason */
        break;
    }
    if (r < 0)
        ledger_fail(ledger, r, "plugins[%zu] (%s): %s", entry, account->log.entry->name, why.text);
}

int ledger_end(struct ledger *ledger, struct reason *why)
{
    for (size_t i = 0; i < ledger->account_count; i++)
        if (!ledger->accounts[i].complete)
            ledger_fail(ledger, -EINTR, "the run was interrupted");
    if (ledger->trace_path && trace_writer_close(&ledger->tracer.writer, why) < 0)
        ledger_fail(ledger, -EIO, "%s", why->text);
    for (size_t i = 0; i < ledger->account_count; i++) {
        struct account *account = &ledger->accounts[i];

        if (result_log_end(&account->log, ledger->error ? ledger->why.text : NULL, why) < 0)
            ledger_fail(ledger, -EIO, "%s", why->text);
        if (account->traced.blocks_left_out)
            notice("%s: the trace has its first %ju blocks, and not the other %ju",
                   account->log.entry->name, (uintmax_t)account->traced.blocks,
                   (uintmax_t)account->traced.blocks_left_out);
    }
    *why = ledger->why;
    return ledger->error;
}
