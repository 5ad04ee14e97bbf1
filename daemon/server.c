#include "daemon/server.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/closer.h"
#include "base/log.h"
#include "base/spin.h"
#include "daemon/admin/reload.h"
#include "daemon/admin/supervisor.h"
#include "daemon/connection/client.h"
#include "daemon/connection/transport.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/worker.h"
#include "daemon/hosted/worker_link.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/sched/polling.h"
#include "daemon/state/device.h"

/* Rings go unwatched during a system call, so while they carry the work sockets get fewer looks. */
#define SOCKET_POLL_NS (16 * USEC)

static void begin_to_drain(struct server *server)
{
    server->draining = true;
    server->drain_by_ns = clock_now() + server->config->stop_timeout_ns;
    listener_close(&server->listener);
    supervisor_stopping(server);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->loop->data;

    if (number == SIGHUP) {
        server_reload(server);
        return;
    }
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    server->stopping = server->draining || number == SIGINT;
    if (!server->draining)
        begin_to_drain(server);
}

static bool has_unsent_replies(const struct server *server)
{
    list_for_each (client, &server->clients, struct client, in_server)
        if (client->outbox.bytes)
            return true;
    return false;
}

static bool has_drained(struct server *server, int64_t now)
{
    uint64_t jobs = server_pending_jobs(server) - server->gated_jobs;

    if (now < server->drain_by_ns)
        return !jobs && !has_unsent_replies(server);
    if (jobs)
        log_warning("stop_timeout has passed; jobs left unfinished: %ju", (uintmax_t)jobs);
    return true;
}

uint64_t server_pending_jobs(const struct server *server)
{
    uint64_t jobs = 0;

    list_for_each (tenant, &server->tenants, struct tenant, in_server)
        jobs += tenant->used[QUOTA_JOBS];
    return jobs;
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
    set_alarm(handle->loop->data, NEVER); /* which also makes it unreadable */
}

/* True if that may have left something for the arbiters or the workers. */
static bool watch_runners(struct server *server, int64_t *wake)
{
    int64_t now = clock_now();

    return leases_watch(server, now, wake) || workers_watch(server, now, wake);
}

/* Returns when it must run again at the latest. */
static int64_t take_turn(struct server *server)
{
    int64_t lapse, wake, survey;

    workers_poll(server);
    clients_poll(server);
    pages_poll(server);
    lapse = polling_expire(server);
    do {
        wake = dispatch_actions(server);
        workers_flush(server);
        pages_flush(server);
    } while (clients_flush(server, &wake) || watch_runners(server, &wake)); /* each can end jobs */
    wake = MIN(wake, lapse);
    survey = surveys_run(server);
    return MIN(wake, survey);
}

static void serve(struct server *server)
{
    struct spinner spinner = { 0 };
    int64_t polled_ns = 0;

    for (; !server->stopping; server->turn++) {
        int64_t wake = take_turn(server), now = clock_now();
        bool spin = server->polled_queues || now - server->active_ns < SPIN_WINDOW_NS;

        if (server->draining) {
            if (has_drained(server, now))
                return;
            wake = MIN(wake, server->drain_by_ns);
        }
        if (!(spin && spinner_pause(&spinner, now)) && workers_sleep(server) &&
            clients_sleep(server) && pages_sleep(server)) {
            set_alarm(server, wake);
            uv_run(&server->loop, UV_RUN_ONCE);
            workers_wake(server);
        } else if (list_empty(&server->polled) || now - polled_ns >= SOCKET_POLL_NS) {
            uv_run(&server->loop, UV_RUN_NOWAIT);
            polled_ns = clock_now();
        }
    }
}

/* Every client, buffer and module costs a descriptor. */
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
    int r;

    server->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (server->alarm_fd < 0)
        return fail_errno(why, "cannot create a timer");
    r = uv_poll_init(&server->loop, &server->alarm, server->alarm_fd);
    if (r == 0)
        r = uv_poll_start(&server->alarm, UV_READABLE, on_alarm);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(numbers); i++) {
        r = uv_signal_init(&server->loop, &server->signals[i]);
        if (r == 0)
            r = uv_signal_start(&server->signals[i], on_signal, numbers[i]);
    }
    return r < 0 ? fail(why, r, "cannot set up the event loop: %s", uv_strerror(r)) : 0;
}

static int listen_and_serve(struct server *server, struct reason *why)
{
    int r = listener_open(&server->listener, server, why);

    if (r < 0)
        return r;
    r = shim_open(&server->shim, server, why);
    if (r < 0) {
        listener_close(&server->listener);
        return r;
    }
    recorder_is_on(server); /* which takes its memory before any job waits */
    log_info("listening on %s", server->listener.path);
    supervisor_started(server);
    thread_prefer_latency();
    serve(server);

    shim_close(&server->shim);
    surveys_stop(server);
    clients_drop_all(server);
    workers_stop_all(server);
    while (dispatch_actions(server), !list_empty(&server->workers) || server->surveyor.alive)
        uv_run(&server->loop, UV_RUN_ONCE);
    return 0;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

int server_run(struct settings *settings, struct reason *why)
{
    static struct server server;
    int r;

    server.settings = settings;
    server.config = settings->current;
    server.started_ns = clock_now();
    server.alarm_ns = NEVER;
    list_init(&server.reloads);
    list_init(&server.tenants);
    list_init(&server.ledgers);
    list_init(&server.workers);
    list_init(&server.clients);
    list_init(&server.polled);
    list_init(&server.auto_polled);
    list_init(&server.unflushed);
    leases_init(&server);
    signal(SIGHUP, SIG_IGN); /* until there is something to reload */
    supervisor_starting(&server);
    list_init(&server.recorder.accounts);
    raise_descriptor_limit();
    r = uv_loop_init(&server.loop);
    if (r < 0)
        return fail(why, r, "cannot set up the event loop: %s", uv_strerror(r));
    server.loop.data = &server;

    r = closer_start(why);
    if (r == 0)
        r = devices_discover(&server, why);
    if (r == 0)
        r = watch_signals_and_alarm(&server, why);
    if (r == 0)
        r = listen_and_serve(&server, why);

    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    arena_free(&server.arena);
    map_clear(&server.queues);
    recorder_clear(&server.recorder);
    ledgers_free(&server);
    free(server.devices);
    server = (struct server){ 0 }; /* so that a leak checker sees what was left behind */
    return r;
}
