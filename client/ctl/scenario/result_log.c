#include "client/ctl/scenario/result_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/ctl/json_writer.h"

static const char provisional_ending[] = "\n],\n\"error\": \"the run has not ended\"\n}\n";

/* Text on its way to the file. */
struct draft {
    FILE *out;
    char *text;
    size_t bytes;
};

void make_parent_folders(const char *path)
{
    char folder[PATH_MAX];

    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
}

int result_log_open(struct result_log *log, const struct stage *stage, const struct entry *entry,
                    struct reason *why)
{
    make_parent_folders(entry->log_name);
    *log = (struct result_log){
        .stage = stage,
        .entry = entry,
        .fd = open(entry->log_name, O_WRONLY | O_CREAT | O_CLOEXEC | O_EXCL, 0666),
    };
    log->created = log->fd >= 0;
    if (!log->created)
        log->fd = open(entry->log_name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (log->fd < 0 || fstat(log->fd, &log->file) < 0)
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
    return S_ISREG(log->file.st_mode);
}

/* Puts it after the settled part, in place of all that was there. */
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

static int draft_open(struct draft *draft, struct reason *why)
{
    draft->out = open_memstream(&draft->text, &draft->bytes);
    return draft->out ? 0 : fail_no_memory(why);
}

static int draft_put(struct draft *draft, struct result_log *log, bool last, struct reason *why)
{
    const char *ending = can_rewrite(log) && !last ? provisional_ending : "";
    bool whole = fputs(ending, draft->out) >= 0 && !ferror(draft->out);
    int r = fclose(draft->out) == 0 && whole ? put(log, draft->text, draft->bytes, why)
                                             : fail_no_memory(why);

    if (r == 0)
        log->settled += (off_t)(draft->bytes - strlen(ending));
    free(draft->text);
    return r;
}

/* Values. */

static void put_string(FILE *out, const char *key, const char *text, const char *after)
{
    json_put_string(&(struct json_writer){ .out = out }, key, text);
    fputs(after, out);
}

static double seconds(const struct result_log *log, int64_t instant)
{
    return instant ? (double)(instant - log->stage->origin_ns) / SEC : 0;
}

static void put_span(FILE *out, const struct result_log *log, const char *key, struct span span)
{
    fprintf(out, "\"%s\": [%.9f, %.9f], ", key, seconds(log, span.start_ns),
            seconds(log, span.end_ns));
}

/* As "%.9f" of millions would be, but exact and many times as fast: these are most of a log. */
static void put_cycles(FILE *out, uint64_t cycles)
{
    char text[32], *first = text + sizeof(text) - strlen("000");

    memset(first, '0', strlen("000"));
    for (int place = 0; cycles || place <= 6; place++, cycles /= 10) {
        if (place == 6)
            *--first = '.';
        *--first = (char)('0' + cycles % 10);
    }
    fwrite_unlocked(first, 1, (size_t)(text + sizeof(text) - first), out);
}

/* Records. */

int result_log_begin(struct result_log *log, const struct identity *identity, struct reason *why)
{
    const struct stage *stage = log->stage;
    struct draft draft;
    int r = draft_open(&draft, why);

    if (r < 0)
        return r;
    fputs("{\n", draft.out);
    put_string(draft.out, "scenario_name", stage->config->name, ",\n");
    put_string(draft.out, "plugin_name", identity->title, ",\n");
    if (log->entry->label)
        put_string(draft.out, "label", log->entry->label, ",\n");
    fprintf(draft.out,
            "\"release_time\": %f,\n"
            "\"compute_unit_count\": %u,\n"
            "\"threads_per_compute_unit\": %d,\n"
            "\"clock_rate\": %d,\n"
            "\"warp_size\": %d,\n"
            "\"starting_clock\": 0,\n"
            "\"PID\": %d,\n",
            (double)log->entry->release_ns / SEC, stage->device.cus, stage->threads_per_cu,
            CLOCK_RATE, stage->warp_size, identity->pid);
    if (!stage->config->use_processes)
        fprintf(draft.out, "\"TID\": %d,\n", identity->tid);
    fputs("\"times\": [{}", draft.out);
    return draft_put(&draft, log, false, why);
}

static void put_cpu_record(FILE *out, const struct result_log *log,
                           const struct iteration_record *record)
{
    fputs(",\n{", out);
    put_span(out, log, "copy_in_times", record->phases[PHASE_COPY_IN]);
    put_span(out, log, "execute_times", record->phases[PHASE_EXECUTE]);
    put_span(out, log, "copy_out_times", record->phases[PHASE_COPY_OUT]);
    put_span(out, log, "cpu_times", record->whole);
    fprintf(out, "\"cpu_core\": %d", record->cpu_core);
    if (log->entry->period_ns)
        fprintf(out, ", \"release\": %.9f", seconds(log, record->release_ns));
    if (record->deadline_ns)
        fprintf(out, ", \"deadline\": %.9f, \"deadline_missed\": %s",
                seconds(log, record->deadline_ns), iteration_is_late(record) ? "true" : "false");
    fputc('}', out);
}

static void put_blocks(FILE *out, const struct block_stamp *stamps, size_t count, bool with_cus)
{
    fputs("\"block_times\": [", out);
    for (size_t i = 0; i < count; i++) {
        fputs_unlocked(i ? "," : "", out);
        put_cycles(out, stamps[i].start_ns);
        putc_unlocked(',', out);
        put_cycles(out, stamps[i].end_ns);
    }
    if (with_cus)
        fputs("], \"block_cus\": [", out);
    for (size_t i = 0; with_cus && i < count; i++)
        fprintf(out, i ? ",%" PRIu64 : "%" PRIu64, stamps[i].cu);
    fputc(']', out);
}

static void put_kernel_record(FILE *out, const struct result_log *log,
                              const struct step_record *step, const struct block_stamp *stamps)
{
    fputs(",\n{", out);
    if (step->titled)
        put_string(out, "kernel_name", step->title, ", ");
    fprintf(out,
            "\"block_count\": %" PRId64 ", \"thread_count\": %" PRId64
            ", \"shared_memory\": %" PRId64 ", \"kernel_launch_times\": [%.9f, %.9f, %.9f], ",
            step->blocks, step->threads, step->shared_bytes, seconds(log, step->launch_ns[0]),
            seconds(log, step->launch_ns[1]), seconds(log, step->launch_ns[2]));
    put_blocks(out, stamps, log->stage->config->omit_block_times ? 0 : step->stamp_count,
               log->entry->work.workload);
    fputc('}', out);
}

int result_log_add(struct result_log *log, const struct iteration *iteration, struct reason *why)
{
    const struct block_stamp *stamps = iteration->stamps;
    struct draft draft;
    int r = draft_open(&draft, why);

    if (r < 0)
        return r;
    put_cpu_record(draft.out, log, &iteration->record);
    for (size_t i = 0; i < iteration->record.step_count;
         stamps += iteration->steps[i++].stamp_count)
        if (iteration->steps[i].logged)
            put_kernel_record(draft.out, log, &iteration->steps[i], stamps);
    r = draft_put(&draft, log, false, why);
    log->misses += r == 0 && iteration_is_late(&iteration->record);
    return r;
}

static int put_ending(struct result_log *log, const char *error, struct reason *why)
{
    struct draft draft;
    int r = draft_open(&draft, why);

    if (r < 0)
        return r;
    fputs("\n]", draft.out);
    if (log->entry->deadline_ns)
        fprintf(draft.out, ",\n\"deadline_misses\": %" PRIu64, log->misses);
    if (error) {
        fputs(",\n", draft.out);
        put_string(draft.out, "error", error, "");
    }
    fputs("\n}\n", draft.out);
    return draft_put(&draft, log, true, why);
}

int result_log_end(struct result_log *log, const char *error, struct reason *why)
{
    struct identity nobody = { .pid = 0 };
    struct reason again;
    int r;

    snprintf(nobody.title, sizeof(nobody.title), "%s", log->entry->filename);
    r = log->settled ? 0 : result_log_begin(log, &nobody, why);
    if (r < 0)
        return r;
    r = put_ending(log, error, why);
    if (r < 0 && can_rewrite(log)) /* a full disk still has room for what was there before */
        put(log, provisional_ending, strlen(provisional_ending), &again);
    return r;
}
