/* `gpuarbctl scenario`: reads the options and the config, runs the instances, and reports. */
#include <limits.h>
#include <string.h>

#include "base/output_file.h"
#include "base/text.h"
#include "client/lab/commands.h"
#include "client/lab/playback/target_daemon.h"
#include "client/lab/scenario/fit.h"
#include "client/lab/scenario/supervisor.h"
#include "core/policy/policy.h"

enum {
    OPTION_FIT,
    OPTION_FOR,
    OPTION_OUTPUT,
    OPTION_POLICY,
    OPTION_BACKEND,
    OPTION_PRIVATE,
};

static const struct command_option options[] = {
    [OPTION_FIT] = { "fit", NULL,
                     "scale the CU masks to this device, and shorten the work on a CPU" },
    [OPTION_FOR] = { "for", "TIME", "start no iteration later than this after the last release" },
    [OPTION_OUTPUT] = { "output", "TRACE", "where the trace goes; by default, beside the logs" },
    [OPTION_POLICY] = { "policy", "NAME", "one of:" POLICY_WORDS },
    [OPTION_BACKEND] = { "backend", "NAME", "auto, hip, cuda or cpu" },
    [OPTION_PRIVATE] = { "private", NULL, "start a private gpuarbd even if one is running" },
};

struct scenario_session {
    const struct invocation *invocation;
    int64_t duration_ns; /* 0: as the config says */
    struct scenario_config config;
    struct target_daemon daemon;
    struct run_context context;
    struct scenario_results results;
    char trace_path[PATH_MAX];
};

static int read_options(struct scenario_session *session, struct reason *why)
{
    const char *const *values = session->invocation->values;

    if (values[OPTION_POLICY] && !policy_find(values[OPTION_POLICY]))
        return fail(why, -EINVAL, "--policy takes one of" POLICY_WORDS ", not %s",
                    text_quote(values[OPTION_POLICY]).text);
    if (target_daemon_check_backend(values[OPTION_BACKEND], why) < 0)
        return -EINVAL;
    if (values[OPTION_PRIVATE] && session->invocation->socket)
        return fail(why, -EINVAL, "--socket does not go with --private");
    if (output_is_stdout(values[OPTION_OUTPUT]))
        return fail(why, -EINVAL, "the trace cannot share standard output with the summary");
    if (option_time("for", values[OPTION_FOR], &session->duration_ns, why) < 0)
        return -EINVAL;
    session->duration_ns = MIN(session->duration_ns, JSON_INTEGER_MAX);
    return 0;
}

static int find_daemon(struct scenario_session *session, struct reason *why)
{
    const char *const *values = session->invocation->values;
    struct target_daemon *daemon = &session->daemon;
    int r;

    daemon->named_socket = session->invocation->socket;
    daemon->settings.backend = values[OPTION_BACKEND];
    daemon->always_private = values[OPTION_PRIVATE];
    r = target_daemon_find(daemon, why);
    if (r == 0)
        r = target_daemon_acquire(daemon, values[OPTION_POLICY], true, why);
    session->context.socket = daemon->socket;
    session->context.policy = daemon->traits.policy;
    return r;
}

static int adapt(struct scenario_session *session, struct reason *why)
{
    const struct run_context *context = &session->context;
    bool fit = session->invocation->values[OPTION_FIT],
         on_cpu = run_context_has_backend(context, "cpu");
    int r = fit_masks(&session->config, &context->device, fit, why);

    if (r < 0)
        return r;
    if (fit && on_cpu)
        fit_work(&session->config, session->duration_ns ? session->duration_ns : FIT_TIME_NS);
    if (session->duration_ns)
        fit_time(&session->config, session->duration_ns, "--for");
    else if (fit && on_cpu)
        fit_time(&session->config, FIT_TIME_NS, "--fit");
    if (!fit && on_cpu && fit_is_slow_on_cpu(&session->config))
        notice("this may take long on a CPU; --fit would scale it down to seconds");
    return 0;
}

/*
 * Returns NULL if -o is absent and no log is a regular file. The default name does not end in
 * .json, because the framework's plotting scripts read every such file.
 */
static const char *choose_trace_path(struct scenario_session *session)
{
    const char *config = session->invocation->operand,
               *log = scenario_results_first_file(&session->results);
    const char *name, *dot;

    if (session->invocation->values[OPTION_OUTPUT] || !log)
        return session->invocation->values[OPTION_OUTPUT];
    name = basename(strcmp(config, "-") == 0 ? log : config);
    dot = strrchr(name, '.');
    snprintf(session->trace_path, sizeof(session->trace_path), "%.*s%.*s.trace.jsonl",
             (int)(basename(log) - log), log, (int)(dot ? (size_t)(dot - name) : strlen(name)),
             name);
    return session->trace_path;
}

static int prepare_run(struct scenario_session *session, struct reason *why)
{
    const char *config_path = session->invocation->operand, *trace_path;
    struct run_context *context = &session->context;
    int r = run_context_query_device(context, why);

    if (r < 0)
        return r;
    notice("running on %s (%s, %u CUs) under policy %s, on %s gpuarbd", context->device.name,
           context->device.backend, context->device.cus, context->policy,
           session->daemon.is_private ? "a private" : "the running");
    context->barriers = barriers_create((unsigned)session->config.entry_count);
    r = context->barriers ? adapt(session, why) : fail_no_memory(why);
    if (r == 0)
        r = scenario_results_open_logs(&session->results, context, config_path, why);
    if (r < 0)
        return r;
    trace_path = choose_trace_path(session);
    return trace_path ? scenario_results_open_trace(&session->results, trace_path, config_path, why)
                      : 0;
}

static int play(struct scenario_session *session, struct reason *why)
{
    struct reason unprinted;
    int r;

    session->context.origin_ns = clock_now();
    supervisor_run(&session->context, &session->results, session->invocation->json);
    r = scenario_results_end(&session->results, why);
    if (session->invocation->json)
        scenario_results_print_json(&session->results, stdout);
    else if (scenario_results_print_text(&session->results, stdout, &unprinted) < 0 && r == 0)
        r = fail(why, -ENOMEM, "%s", unprinted.text);
    return r;
}

static int run_scenario(const struct invocation *invocation, struct reason *why)
{
    struct scenario_session session = { .invocation = invocation,
                                        .context.config = &session.config };
    int r;

    if (read_options(&session, why) < 0)
        return EXIT_USAGE;
    r = scenario_config_load(&session.config, invocation->operand, why);
    if (r == 0)
        r = find_daemon(&session, why);
    if (r == 0)
        r = prepare_run(&session, why);
    if (r == 0)
        r = play(&session, why);

    scenario_results_free(&session.results);
    barriers_destroy(session.context.barriers);
    target_daemon_release(&session.daemon, r < 0);
    scenario_config_free(&session.config);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command scenario_command = {
    .name = "scenario",
    .operand = "CONFIG",
    .summary = "run an experiment of the HIP Plugin Framework",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl scenario configs/scenarios/partitioning.json --fit\n"
                "  gpuarbctl report results/partitioning.trace.jsonl -o partitioning.html\n"
                "  gpuarbctl scenario configs/scenarios/cutting_ahead.json --fit --policy off\n",
    .run = run_scenario,
};
