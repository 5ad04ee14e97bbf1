/* `gpuarbctl record`: copies jobs from the daemon's flight recorder to a trace file. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/lab/commands.h"
#include "client/lab/record/recording.h"

#define PULL_EVERY_NS (20 * MSEC)
#define REPEATED_SIGNAL_NS SEC

enum {
    OPTION_OUTPUT,
    OPTION_FOR,
    OPTION_LAST,
    OPTION_LOOPS,
};

static const struct command_option options[] = {
    [OPTION_OUTPUT] = { "output", "TRACE", "the file to write (-: standard output)" },
    [OPTION_FOR] = { "for", "TIME", "stop after this long (default: when interrupted)" },
    [OPTION_LAST] = { "last", "TIME",
                      "take the jobs of this recent time from the daemon's flight recorder" },
    [OPTION_LOOPS] = { "loops", "HOW",
                       "auto, open (jobs come at fixed times) or closed (each waits for the "
                       "last)" },
};

struct record_settings {
    const char *path;
    int64_t for_ns, last_ns;
    enum loops loops;
};

static int read_loops(const char *text, enum loops *loops, struct reason *why)
{
    static const char *const names[] = {
        [LOOPS_AUTO] = "auto", [LOOPS_OPEN] = "open", [LOOPS_CLOSED] = "closed"
    };

    for (*loops = LOOPS_AUTO; *loops < ARRAY_SIZE(names); ++*loops)
        if (!text || strcmp(text, names[*loops]) == 0)
            return 0;
    return fail(why, -EINVAL, "--loops takes auto, open or closed, not %s", text_quote(text).text);
}

static int read_options(struct record_settings *settings, const struct invocation *invocation,
                        struct reason *why)
{
    const char *const *values = invocation->values;
    int r;

    *settings = (struct record_settings){ .path = values[OPTION_OUTPUT], .for_ns = NEVER };
    if (!settings->path)
        return fail(why, -EINVAL, "record needs a file to write: -o TRACE");
    if (values[OPTION_FOR] && values[OPTION_LAST])
        return fail(why, -EINVAL, "give --for or --last, not both");
    if (invocation->json && output_is_stdout(settings->path))
        return fail(why, -EINVAL, "-o - and --json cannot share standard output");
    r = option_time("for", values[OPTION_FOR], &settings->for_ns, why);
    if (r == 0)
        r = option_time("last", values[OPTION_LAST], &settings->last_ns, why);
    return r < 0 ? r : read_loops(values[OPTION_LOOPS], &settings->loops, why);
}

static volatile sig_atomic_t interrupted;

/*
 * The first signal ends the recording cleanly. A later signal kills the process, in case that
 * hangs. A repeat within a second is ignored, because `timeout` signals both the process and its
 * group.
 */
static void on_signal(int number)
{
    static int64_t first_ns;

    if (!interrupted)
        first_ns = clock_now();
    interrupted = true;
    if (clock_now() - first_ns > REPEATED_SIGNAL_NS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void catch_signals(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    struct sigaction hang_up;

    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

/* Flushes after each pull, so that the trace is readable even if this process is killed. */
static int follow(struct recording_reader *recording, struct trace_writer *writer, int64_t for_ns,
                  struct reason *why)
{
    int64_t until = time_after(clock_now(), for_ns);
    int r = trace_writer_flush(writer, why);

    if (r == 0 && for_ns == NEVER)
        notice("recording until interrupted");
    for (bool last = false; r == 0 && !last;) {
        int64_t began = clock_now();

        last = interrupted || began >= until;
        r = recording_pull(recording, why);
        if (r == 0)
            r = trace_writer_flush(writer, why);
        if (r == 0 && !last)
            sleep_until(MIN(began + PULL_EVERY_NS, until));
    }
    return r;
}

static void print_json(const struct trace_export *exporter, const char *path)
{
    struct json_writer json = { .out = stdout };

    json_begin_object(&json, NULL);
    json_put_string(&json, "path", path);
    json_put_count(&json, "jobs", exporter->jobs);
    json_put_count(&json, "queues", exporter->queues.count);
    json_put_count(&json, "dropped", exporter->dropped);
    json_put_count(&json, "length_ns", (uint64_t)exporter->length_ns);
    json_end_object(&json);
}

static void print_summary(const struct recording_reader *recording,
                          const struct record_settings *settings, bool json)
{
    const struct trace_export *exporter = &recording->exporter;
    size_t queues = exporter->queues.count;

    if (recording->kept_ns && recording->kept_ns < settings->last_ns)
        notice("the flight recorder reached back only %s",
               format_duration(recording->kept_ns).text);
    if (exporter->dropped)
        notice("%" PRIu64 " jobs were dropped, because they came faster than they could be written",
               exporter->dropped);
    if (json)
        print_json(exporter, settings->path);
    else if (exporter->jobs == 0)
        notice("no job ended in that time, among those that you may see");
    else
        notice("recorded %" PRIu64 " job%s of %zu queue%s over %s", exporter->jobs,
               exporter->jobs == 1 ? "" : "s", queues, queues == 1 ? "" : "s",
               format_duration(exporter->length_ns).text);
}

static int write_trace(struct recording_reader *recording, const struct record_settings *settings,
                       struct reason *why)
{
    const struct trace_header header = recording_header(recording);
    struct trace_writer writer;
    int r;

    catch_signals();
    r = trace_writer_open(&writer, settings->path, &header, why);
    if (r < 0)
        return r;
    trace_export_start(&recording->exporter, &writer, recording->status, settings->loops);
    r = settings->last_ns ? recording_pull(recording, why)
                          : follow(recording, &writer, settings->for_ns, why);
    if (r == 0)
        return trace_writer_close(&writer, why);
    if (!writer.error)
        reason_set(why, "%s; the trace is cut short after %" PRIu64 " jobs", why->text,
                   recording->exporter.jobs);
    trace_writer_abandon(&writer);
    return r;
}

static int run_record(const struct invocation *invocation, struct reason *why)
{
    struct recording_reader recording;
    struct record_settings settings;
    int r;

    if (read_options(&settings, invocation, why) < 0)
        return EXIT_USAGE;
    r = recording_open(&recording, invocation->socket, settings.last_ns, why);
    if (r == 0)
        r = write_trace(&recording, &settings, why);
    if (r == 0)
        print_summary(&recording, &settings, invocation->json);
    recording_close(&recording);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command record_command = {
    .name = "record",
    .summary = "write the daemon's coming or recent jobs to a trace",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl record -o stall.jsonl --last 10s\n"
                "  gpuarbctl record -o robot.jsonl --for 1min\n",
    .run = run_record,
};
