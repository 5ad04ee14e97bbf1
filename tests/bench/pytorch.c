/*
 * The rows that run unmodified PyTorch and JAX programs. pytorch/rows.py measures them, and stays
 * alive for the whole run because importing PyTorch is slow. The script is sent a row's name, and
 * answers with a line of JSON for each thing to report or to do (see pytorch/report.py).
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/rows.h"

static struct helper script;

static int start_script(struct reason *why)
{
    char path[PATH_MAX], gpuarbctl[PATH_MAX], traces[PATH_MAX];
    char daemon[16], samples[16], peer_samples[16];

    snprintf(path, sizeof(path), "%s/bench/pytorch/rows.py", bench.build);
    snprintf(gpuarbctl, sizeof(gpuarbctl), "%s/bin/gpuarbctl", bench.build);
    snprintf(traces, sizeof(traces), "%s/bench", bench.build);
    snprintf(daemon, sizeof(daemon), "%d", bench.daemon);
    snprintf(samples, sizeof(samples), "%u", bench.torch_samples);
    snprintf(peer_samples, sizeof(peer_samples), "%u",
             MIN(bench.peer_samples, bench.torch_samples));
    return helper_start(&script,
                        (const char *[]){ "python3", path, "--gpuarbctl", gpuarbctl, "--socket",
                                          bench.socket, "--daemon", daemon, "--traces", traces,
                                          "--samples", samples, "--peer-samples", peer_samples,
                                          bench.breakdown ? "--breakdown" : NULL, NULL },
                        why);
}

static const char *text_of(const cJSON *message, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(message, key));

    return text ? text : "";
}

/* Returns NAN if the key is absent. */
static double number_of(const cJSON *message, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(message, key));
}

static void take_figure(const cJSON *message)
{
    const struct goal goal = {
        .at_most = number_of(message, "at_most"),
        .at_least = number_of(message, "at_least"),
        .absolute = cJSON_IsTrue(cJSON_GetObjectItem(message, "absolute")),
        .advisory = cJSON_IsTrue(cJSON_GetObjectItem(message, "advisory")),
    };

    report_figure((struct figure){ text_of(message, "name"), text_of(message, "variant"),
                                   text_of(message, "unit"), number_of(message, "value"),
                                   number_of(message, "baseline"), goal });
}

static void take_trial(const cJSON *message)
{
    const struct result result = {
        .samples = (unsigned)number_of(message, "samples"),
        .latency = { number_of(message, "p50_us"), number_of(message, "p99_us") },
        .seconds = number_of(message, "seconds"),
    };

    report_trial(text_of(message, "name"), &result);
}

static void take_failure(const cJSON *message)
{
    struct reason why;

    reason_set(&why, "%s", text_of(message, "text"));
    report_failure(text_of(message, "name"), &why);
}

/* Sends a JSON string, or null for NULL. The text must need no escapes. */
static int send_text(const char *text, struct reason *why)
{
    char line[PATH_MAX];

    snprintf(line, sizeof(line), "\"%s\"\n", text ? text : "");
    return helper_send(&script, text ? line : "null\n", why);
}

/* Handles one message from the script. Returns 1 at the end of the row. */
static int handle_message(const cJSON *message, struct reason *why)
{
    const char *kind = text_of(message, "kind");

    if (strcmp(kind, "end") == 0)
        return 1;
    if (strcmp(kind, "start_mps") == 0)
        return send_text(mps_start(), why);
    if (strcmp(kind, "check_mps") == 0)
        return helper_send(&script, mps_has_served() ? "true\n" : "false\n", why);

    if (strcmp(kind, "stop_mps") == 0)
        mps_stop();
    else if (strcmp(kind, "figure") == 0)
        take_figure(message);
    else if (strcmp(kind, "trial") == 0)
        take_trial(message);
    else if (strcmp(kind, "failure") == 0)
        take_failure(message);
    else if (strcmp(kind, "skip") == 0)
        report_skip(text_of(message, "text"));
    else
        return fail(why, -EPROTO, "rows.py sent a message of an unknown kind");
    return 0;
}

static int run_row(struct reason *why)
{
    char line[4096];
    int r;

    if (clock_now() >= bench.deadline_ns)
        return fail(why, -ETIMEDOUT, "the run's time is up");
    r = script.pid ? 0 : start_script(why);
    if (r == 0)
        r = send_text(bench.row, why);
    while (r == 0 && (r = helper_receive(&script, line, sizeof(line), why)) == 0) {
        cJSON *message = cJSON_Parse(line);

        r = handle_message(message, why);
        cJSON_Delete(message);
    }
    return r;
}

void measure_pytorch_row(void)
{
    struct reason why;

    if (!bench.daemon || device_is_cpu()) {
        report_skip("it needs gpuarbd on a GPU");
    } else if (run_row(&why) < 0) {
        /* The script's programs then drain and exit, and the next row starts a new script. */
        int r = helper_stop(&script, SEC);

        mps_stop();
        if (r == -ENOENT)
            report_skip("it needs python3");
        else
            report_failure("PyTorch", &why);
    }
}

void pytorch_stop(void)
{
    helper_stop(&script, 15 * SEC);
}
