#include "daemon/server.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "base/closer.h"
#include "base/log.h"
#include "base/pin.h"
#include "base/spin.h"
#include "daemon/admin/recorder.h"
#include "daemon/admin/reload.h"
#include "daemon/admin/restart.h"
#include "daemon/admin/supervisor.h"
#include "daemon/connection/class_sockets.h"
#include "daemon/connection/transport.h"
#include "daemon/hosted/assignment.h"
#include "daemon/hosted/shared_cpu.h"
#include "daemon/hosted/worker_link.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/lease/program_runner.h"
#include "daemon/lease/shim.h"
#include "daemon/lease/swap_requests.h"
#include "daemon/request.h"
#include "daemon/sched/survey.h"
#include "daemon/state/adjustment_file.h"
#include "daemon/state/device.h"
#include "daemon/state/heap_trimmer.h"
#include "daemon/swap/eviction.h"
#include "daemon/usage/accounts.h"

/*
 * Rings are not polled during a system call, so while clients' rings are active the sockets are
 * polled only this often.
 */
#define SOCKET_POLL_NS (16 * USEC)

/* How long a restart waits for clients to read their last replies. */
#define RESTART_DRAIN_NS (100 * MSEC)

struct server {
    struct daemon daemon; /* first, so that loop.data also points to the server */
    uv_signal_t signals[3];
    uv_poll_t alarm; /* a timerfd, since libuv's timers count milliseconds */
    int alarm_fd;
    int64_t alarm_ns;
    int64_t drain_by_ns;
    bool stopping;
    uv_timer_t watchdog;

    struct listener listener;
    struct shim shim;
    struct surveyor surveyor;
    struct recorder recorder;
    struct heap_trimmer trimmer;
    struct adjustment_file adjustment_file;
    struct usage_accounts accounts;
    struct restart restart;
};

static void on_client_dropped(struct client *client)
{
    program_runner_lose_control(client);
    swap_forget_client(client);
    assignment_forget_client(client);
}

static const struct client_ops client_ops = {
    .request = request_handle,
    .resumed = pages_resume,
    .dropped = on_client_dropped,
};

static void begin_to_drain(struct server *server)
{
    server->daemon.draining = true;
    server->drain_by_ns = clock_now() + server->daemon.config->stop_timeout_ns;
    listener_close(&server->listener, NULL);
    class_sockets_close(&server->daemon);
    supervisor_stopping(&server->daemon);
}

/* The restart has already waited for hosted jobs, and leases need no daemon in order to end. */
static void begin_to_restart(struct server *server)
{
    log_info("restarting");
    server->daemon.draining = true;
    server->drain_by_ns = clock_now() + RESTART_DRAIN_NS;
    listener_suspend(&server->listener);
    class_sockets_close(&server->daemon);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->loop->data;

    if (number == SIGHUP) {
        reload_on_signal(&server->daemon);
        return;
    }
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    server->restart.due = false;
    server->stopping = server->daemon.draining || number == SIGINT;
    if (!server->daemon.draining)
        begin_to_drain(server);
}

static bool has_unsent_replies(const struct daemon *daemon)
{
    list_for_each (client, &daemon->clients, struct client, in_daemon)
        if (client->outbox.bytes)
            return true;
    return false;
}

static bool has_drained(struct server *server, int64_t now)
{
    struct daemon *daemon = &server->daemon;
    uint64_t jobs = tenants_pending_jobs(daemon) - daemon->open_ended_jobs;

    if (server->restart.due)
        jobs = 0;
    if (now < server->drain_by_ns)
        return !jobs && !has_unsent_replies(daemon) && !chores_pending(daemon);
    if (jobs)
        log_warning("stop_timeout has passed; jobs left unfinished: %ju", (uintmax_t)jobs);
    return true;
}

static void set_alarm(struct server *server, int64_t instant)
{
    struct itimerspec setting = { .it_value = to_timespec(instant == NEVER ? 0 : instant) };

    if (instant != server->alarm_ns)
        timerfd_settime(server->alarm_fd, TFD_TIMER_ABSTIME, &setting, NULL);
    server->alarm_ns = instant;
}

static void on_alarm(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    set_alarm(handle->loop->data, NEVER); /* disarming the timerfd also makes it unreadable */
}

/* Checks heartbeats. Returns true if the arbiters or the workers may have new work as a result. */
static bool watch_runners(struct daemon *daemon, int64_t *wake)
{
    int64_t now = clock_now();

    return leases_watch(daemon, now, wake) || workers_watch(daemon, now, wake);
}

/* Does one turn of the event loop's work. Returns when the next turn is due at the latest. */
static int64_t take_turn(struct server *server)
{
    struct daemon *daemon = &server->daemon;
    int64_t lapse, wake, survey, trim;

    workers_poll(daemon);
    clients_poll(daemon);
    pages_poll(daemon);
    chores_run(daemon);
    lapse = polling_expire(daemon);
    /* Flushing and checking heartbeats can both end jobs, which gives the arbiters more to do. */
    do {
        wake = runners_dispatch(daemon);
        evictions_run(daemon);
        workers_flush(daemon);
        pages_flush(daemon);
    } while (clients_flush(daemon, &wake) || watch_runners(daemon, &wake));
    wake = MIN(wake, MIN(lapse, daemon->evictions_due_ns));
    survey = surveys_run(&server->surveyor);
    trim = heap_trimmer_run(&server->trimmer, daemon);
    return MIN(wake, MIN(survey, trim));
}

static void serve(struct server *server)
{
    struct daemon *daemon = &server->daemon;
    struct spinner spinner = { 0 };
    int64_t polled_ns = 0, turn_began_ns = clock_now();

    for (; !server->stopping; daemon->turn++) {
        int64_t wake = take_turn(server), now = clock_now();
        int64_t accounts_due = usage_accounts_run(&server->accounts, now);
        bool spin = daemon->polled_queues || now - daemon->active_ns < SPIN_WINDOW_NS;
        bool has_work;

        wake = MIN(wake, accounts_due);
        has_work = chores_pending(daemon) || wake <= now;
        shared_cpu_note_turn(daemon, turn_began_ns, has_work, now);
        turn_began_ns = now;
        spinner.shares_cpu = daemon->cpu_sharing.is_on;
        if (has_work)
            spinner_note_work(&spinner, now);
        if (server->restart.due && !daemon->draining)
            begin_to_restart(server);
        if (daemon->draining) {
            if (has_drained(server, now))
                return;
            wake = MIN(wake, server->drain_by_ns);
        }
        if (!has_work && !(spin && spinner_pause(&spinner, now)) && workers_sleep(daemon) &&
            clients_sleep(daemon) && pages_sleep(daemon)) {
            if (list_empty(&daemon->clients))
                heap_trimmer_trim_small_heap(&server->trimmer);
            shared_cpu_note_sleep(daemon);
            set_alarm(server, wake);
            uv_run(&daemon->loop, UV_RUN_ONCE);
            workers_wake(daemon);
            turn_began_ns = clock_now();
        } else if (list_empty(&daemon->polled) || now - polled_ns >= SOCKET_POLL_NS) {
            uv_run(&daemon->loop, UV_RUN_NOWAIT);
            polled_ns = clock_now();
        }
    }
}

/* Every client, buffer and module uses a descriptor. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int watch_signals_and_alarm(struct server *server, struct reason *why)
{
    const int numbers[ARRAY_SIZE(server->signals)] = { SIGTERM, SIGINT, SIGHUP };
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), r = 0;

    server->alarm_fd = process_watch_fd(&server->daemon.loop, &server->alarm, timer, on_alarm);
    if (server->alarm_fd < 0)
        return fail_errno(why, "cannot create a timer");
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(numbers); i++) {
        r = uv_signal_init(&server->daemon.loop, &server->signals[i]);
        if (r == 0)
            r = uv_signal_start(&server->signals[i], on_signal, numbers[i]);
    }
    return r < 0 ? fail(why, r, "cannot set up the event loop: %s", uv_strerror(r)) : 0;
}

/*
 * A service has a folder for its state. A daemon that was started by hand may have inherited that
 * variable from some other service, so it keeps its state beside its socket.
 */
static void choose_state_prefix(struct daemon *daemon, const struct listener *listener)
{
    const char *folder = listener->inherited ? getenv("STATE_DIRECTORY") : NULL;

    if (folder && *folder)
        snprintf(daemon->state_prefix, sizeof(daemon->state_prefix), "%.*s/",
                 (int)strcspn(folder, ":"), folder);
    else
        snprintf(daemon->state_prefix, sizeof(daemon->state_prefix), "%.*s.", PATH_MAX - 2,
                 listener->path);
}

/* Does the pending chores and the arbiters' deferred work, however long that takes. */
static void finish_work(struct daemon *daemon)
{
    do
        chores_run(daemon);
    while (runners_dispatch(daemon) <= clock_now() || chores_pending(daemon));
}

static int listen_and_serve(struct server *server, struct reason *why)
{
    struct daemon *daemon = &server->daemon;
    int r = listener_open(&server->listener, daemon, why);

    if (r < 0)
        return r;
    choose_state_prefix(daemon, &server->listener);
    adjustment_file_open(&server->adjustment_file, daemon);
    usage_accounts_open(&server->accounts, daemon);
    r = shim_open(&server->shim, daemon, server->listener.path, why);
    if (r < 0) {
        listener_close(&server->listener, NULL);
        return r;
    }
    recorder_is_on(daemon); /* maps the recorder's memory before any job can be delayed by that */
    class_sockets_open(daemon, server->listener.path);
    log_info("listening on %s", server->listener.path);
    supervisor_started(daemon, &server->watchdog);
    shared_cpu_init(daemon);
    thread_prefer_latency();
    serve(server);
    thread_pin(NO_CPU); /* or the next daemon would inherit the pin */

    if (!server->restart.due)
        listener_close(&server->listener, NULL);
    class_sockets_close(daemon);
    shim_close(&server->shim);
    surveys_stop(&server->surveyor);
    clients_drop_all(daemon);
    usage_accounts_settle(&server->accounts);
    while (chores_pending(daemon))
        chores_run(daemon);
    runs_release_leaders(daemon, NULL);
    workers_stop_all(daemon);
    while (finish_work(daemon),
           !list_empty(&daemon->workers) || server->surveyor.alive || server->restart.checking)
        uv_run(&daemon->loop, UV_RUN_ONCE);
    usage_accounts_close(&server->accounts);
    return 0;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static int start_next_daemon(struct server *server, struct reason *why)
{
    if (server->listener.inherited)
        return EXIT_RESTART;
    log_stop_writer();
    listener_pass_on(&server->listener);
    return restart_exec(server->restart.argv, why);
}

int server_run(struct settings *settings, char **argv, struct reason *why)
{
    static struct server server;
    struct daemon *daemon = &server.daemon;
    int r;

    daemon->settings = settings;
    daemon->config = settings->current;
    daemon->started_ns = clock_now();
    daemon->client_ops = &client_ops;
    server.surveyor.daemon = daemon;
    server.alarm_ns = NEVER;
    heap_trimmer_init(&server.trimmer);
    list_init(&daemon->reloads);
    list_init(&daemon->tenants);
    list_init(&daemon->tenant_stats);
    list_init(&daemon->runs);
    list_init(&daemon->idle_runs);
    list_init(&daemon->adjustments);
    list_init(&daemon->tenant_adjustments);
    list_init(&daemon->tenants_with_chores);
    list_init(&daemon->workers);
    list_init(&daemon->class_sockets);
    list_init(&daemon->clients);
    list_init(&daemon->polled);
    list_init(&daemon->auto_polled);
    list_init(&daemon->unflushed);
    leases_init(daemon);
    signal(SIGHUP, SIG_IGN); /* until the event loop can handle a reload */
    supervisor_starting(daemon);
    recorder_init(&server.recorder, daemon);
    raise_descriptor_limit();
    r = uv_loop_init(&daemon->loop);
    if (r < 0)
        return fail(why, r, "cannot set up the event loop: %s", uv_strerror(r));
    daemon->loop.data = daemon;
    restart_init(&server.restart, daemon, argv);

    r = closer_start(why);
    if (r == 0)
        r = devices_discover(daemon, why);
    if (r == 0)
        r = watch_signals_and_alarm(&server, why);
    if (r == 0)
        r = clients_watch_exits(daemon, why);
    if (r == 0)
        r = listen_and_serve(&server, why);

    uv_walk(&daemon->loop, close_handle, NULL);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
    arena_free(&daemon->arena);
    map_clear(&daemon->queues);
    recorder_clear(&server.recorder);
    heap_trimmer_clear(&server.trimmer);
    runs_free_idle(daemon);
    adjustments_free_all(daemon);
    tenant_stats_free_all(daemon);
    free(daemon->devices);
    free(daemon->unusable_gpus);
    if (r == 0 && server.restart.due)
        r = start_next_daemon(&server, why);
    server = (struct server){ 0 }; /* lets a leak checker see memory that was not freed */
    return r;
}
