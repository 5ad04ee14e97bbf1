/* gpuarb-device-plugin: asks gpuarbd for its classes and GPUs, and offers them to the kubelet. */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"
#include "client/kubernetes/resource.h"
#include "client/status/query.h"

#define DEFAULT_REGISTRY "/var/lib/kubelet/plugins_registry"
#define RETRY_NS (500 * MSEC) /* while the daemon does not answer */

enum {
    EXIT_USAGE = 2,
};

static const char usage[] =
    "Usage: gpuarb-device-plugin --gate FOLDER [OPTIONS]\n"
    "\n"
    "  Offer the slots of gpuarbd's classes to the kubelet\n"
    "\n"
    "Options:\n"
    "  --gate FOLDER      The host's folder that holds libgpuarb-gate.so\n"
    "  --socket PATH      The socket of gpuarbd\n"
    "  --registry FOLDER  Use this instead of " DEFAULT_REGISTRY "\n"
    "  --nvidia-cdi       Name NVIDIA GPUs by CDI, not by NVIDIA_VISIBLE_DEVICES\n"
    "  --interval TIME    Ask gpuarbd for its classes this often; 5s by default\n"
    "  --help             Show this help\n"
    "  --version          Show the version\n"
    "\n"
    "Examples:\n"
    "  gpuarb-device-plugin --gate /usr/local/lib/gpuarb\n";

/* A query runs on libuv's thread pool, so that a slow daemon does not delay the kubelet's calls. */
struct status_query {
    uv_work_t work;
    const char *socket;
    struct arena arena;
    const Gpuarb__Status *status;
    struct reason why;
    int result;
};

struct device_plugin {
    struct node_offer offer;
    struct arena arena; /* holds offer.status */
    struct status_query query;
    struct reason last_problem;
    int64_t interval_ns;
    uv_timer_t timer;
    uv_signal_t signals[2];
    int exit_status;
};

static _Noreturn void exit_usage(const char *problem)
{
    if (problem)
        warnx("%s", problem);
    fputs("Try 'gpuarb-device-plugin --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static void parse_arguments(struct device_plugin *plugin, int argc, char **argv)
{
    static const struct option options[] = {
        { "gate", required_argument, NULL, 'g' },     { "socket", required_argument, NULL, 's' },
        { "registry", required_argument, NULL, 'r' }, { "nvidia-cdi", no_argument, NULL, 'c' },
        { "interval", required_argument, NULL, 'i' }, { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },        { 0 },
    };
    struct allocation_settings *settings = &plugin->offer.settings;
    struct reason why;
    int option;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
        switch (option) {
        case 'g':
            settings->gate_folder = optarg;
            break;
        case 's':
            plugin->query.socket = optarg;
            break;
        case 'r':
            plugin->offer.registry = optarg;
            break;
        case 'c':
            settings->nvidia_by_cdi = true;
            break;
        case 'i':
            if (parse_duration(optarg, &plugin->interval_ns, &why) < 0)
                exit_usage(why.text);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'v':
            puts("gpuarb-device-plugin " GPUARB_VERSION);
            exit(EXIT_SUCCESS);
        default:
            exit_usage(NULL);
        }
    }
    if (optind < argc)
        exit_usage("only options are expected");
    if (!settings->gate_folder || settings->gate_folder[0] != '/')
        exit_usage("--gate must give an absolute path");
    if (plugin->interval_ns < 10 * MSEC)
        exit_usage("--interval must be at least 10ms");
}

static bool is_stopping(const struct device_plugin *plugin)
{
    return uv_is_closing((const uv_handle_t *)&plugin->timer);
}

/* The loop ends once a query that is under way has returned. */
static void stop(struct device_plugin *plugin, int exit_status)
{
    plugin->exit_status = exit_status;
    resources_close(&plugin->offer);
    uv_close((uv_handle_t *)&plugin->timer, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(plugin->signals); i++)
        uv_close((uv_handle_t *)&plugin->signals[i], NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    stop(handle->loop->data, EXIT_SUCCESS);
}

/* Logs each change, but not each query. */
static void log_state(struct device_plugin *plugin)
{
    const struct status_query *query = &plugin->query;
    struct reason problem = { "" };

    if (query->result < 0)
        reason_set(&problem, "no pod can get a slot: %s", query->why.text);
    else if (list_empty(&plugin->offer.resources))
        reason_set(&problem, "no class in gpuarbd's configuration has \"slots\"");
    if (strcmp(problem.text, plugin->last_problem.text) != 0)
        warnx("%s", *problem.text ? problem.text : "pods can get slots");
    plugin->last_problem = problem;
}

static void ask_daemon(uv_work_t *work)
{
    struct status_query *query = container_of(work, struct status_query, work);

    arena_reset(&query->arena);
    query->result = query_status(query->socket, &query->arena, &query->status, &query->why);
}

static void on_timer(uv_timer_t *timer);

static void on_answer(uv_work_t *work, int status)
{
    struct device_plugin *plugin = work->loop->data;
    struct status_query *query = &plugin->query;
    const int64_t delay_ns = query->result == 0 ? plugin->interval_ns : RETRY_NS;
    struct reason why;

    (void)status;
    if (is_stopping(plugin))
        return;
    plugin->offer.daemon_answers = query->result == 0;
    if (query->result == 0) {
        arena_free(&plugin->arena);
        plugin->arena = query->arena;
        plugin->offer.status = query->status;
        query->arena = (struct arena){ 0 };
    }
    if (resources_update(&plugin->offer, &why) < 0) {
        warnx("%s", why.text);
        stop(plugin, EXIT_FAILURE);
        return;
    }
    log_state(plugin);
    uv_timer_start(&plugin->timer, on_timer, (uint64_t)(delay_ns / MSEC), 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct device_plugin *plugin = timer->loop->data;

    uv_queue_work(timer->loop, &plugin->query.work, ask_daemon, on_answer);
}

static void serve(struct device_plugin *plugin)
{
    uv_loop_t *loop = plugin->offer.loop;

    loop->data = plugin;
    list_init(&plugin->offer.resources);
    for (size_t i = 0; i < ARRAY_SIZE(plugin->signals); i++) {
        uv_signal_init(loop, &plugin->signals[i]);
        uv_signal_start(&plugin->signals[i], on_signal, i == 0 ? SIGTERM : SIGINT);
    }
    uv_timer_init(loop, &plugin->timer);
    on_timer(&plugin->timer);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    arena_free(&plugin->arena);
    arena_free(&plugin->query.arena);
}

int main(int argc, char **argv)
{
    struct device_plugin plugin = {
        .offer = { .loop = uv_default_loop(), .registry = DEFAULT_REGISTRY },
        .interval_ns = 5 * SEC,
    };
    struct reason why;
    DIR *registry;

    parse_arguments(&plugin, argc, argv);
    if (allocation_check_gate(&plugin.offer.settings, &why) < 0)
        errx(EXIT_FAILURE, "%s", why.text);
    registry = registry_claim(plugin.offer.registry, &why);
    if (!registry)
        errx(EXIT_FAILURE, "%s", why.text);
    umask(S_IRWXG | S_IRWXO); /* the sockets are for the kubelet alone */
    signal(SIGPIPE, SIG_IGN);
    serve(&plugin);
    closedir(registry);
    return plugin.exit_status;
}
