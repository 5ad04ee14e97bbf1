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

static void begin_to_drain(struct daemon *daemon)
{
    daemon->draining = true;
    daemon->drain_by_ns = clock_now() + daemon->config->stop_timeout_ns;
    listener_close(&daemon->listener);
    supervisor_stopping(daemon);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->loop->data;

    if (number == SIGHUP) {
        reload_on_signal(daemon);
        return;
    }
    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    daemon->stopping = daemon->draining || number == SIGINT;
    if (!daemon->draining)
        begin_to_drain(daemon);
}

static bool has_unsent_replies(const struct daemon *daemon)
{
    list_for_each (client, &daemon->clients, struct client, in_daemon)
        if (client->outbox.bytes)
            return true;
    return false;
}

static bool has_drained(struct daemon *daemon, int64_t now)
{
    uint64_t jobs = tenants_pending_jobs(daemon) - daemon->gated_jobs;

    if (now < daemon->drain_by_ns)
        return !jobs && !has_unsent_replies(daemon);
    if (jobs)
        log_warning("stop_timeout has passed; jobs left unfinished: %ju", (uintmax_t)jobs);
    return true;
}

uint64_t tenants_pending_jobs(const struct daemon *daemon)
{
    uint64_t jobs = 0;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        jobs += tenant->used[QUOTA_JOBS];
    return jobs;
}

static void set_alarm(struct daemon *daemon, int64_t instant)
{
    struct itimerspec setting = { .it_value = to_timespec(instant == NEVER ? 0 : instant) };

    if (instant != daemon->alarm_ns)
        timerfd_settime(daemon->alarm_fd, TFD_TIMER_ABSTIME, &setting, NULL);
    daemon->alarm_ns = instant;
}

static void on_alarm(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    set_alarm(handle->loop->data, NEVER); /* which also makes it unreadable */
}

/* True if that may have left something for the arbiters or the workers. */
static bool watch_runners(struct daemon *daemon, int64_t *wake)
{
    int64_t now = clock_now();

    return leases_watch(daemon, now, wake) || workers_watch(daemon, now, wake);
}

/* Returns when it must run again at the latest. */
static int64_t take_turn(struct daemon *daemon)
{
    int64_t lapse, wake, survey;

    workers_poll(daemon);
    clients_poll(daemon);
    pages_poll(daemon);
    lapse = polling_expire(daemon);
    do {
        wake = dispatch_actions(daemon);
        workers_flush(daemon);
        pages_flush(daemon);
    } while (clients_flush(daemon, &wake) || watch_runners(daemon, &wake)); /* each can end jobs */
    wake = MIN(wake, lapse);
    survey = surveys_run(daemon);
    return MIN(wake, survey);
}

static void serve(struct daemon *daemon)
{
    struct spinner spinner = { 0 };
    int64_t polled_ns = 0;

    for (; !daemon->stopping; daemon->turn++) {
        int64_t wake = take_turn(daemon), now = clock_now();
        bool spin = daemon->polled_queues || now - daemon->active_ns < SPIN_WINDOW_NS;

        if (daemon->draining) {
            if (has_drained(daemon, now))
                return;
            wake = MIN(wake, daemon->drain_by_ns);
        }
        if (!(spin && spinner_pause(&spinner, now)) && workers_sleep(daemon) &&
            clients_sleep(daemon) && pages_sleep(daemon)) {
            set_alarm(daemon, wake);
            uv_run(&daemon->loop, UV_RUN_ONCE);
            workers_wake(daemon);
        } else if (list_empty(&daemon->polled) || now - polled_ns >= SOCKET_POLL_NS) {
            uv_run(&daemon->loop, UV_RUN_NOWAIT);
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

static int watch_signals_and_alarm(struct daemon *daemon, struct reason *why)
{
    const int numbers[ARRAY_SIZE(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };
    int r;

    daemon->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (daemon->alarm_fd < 0)
        return fail_errno(why, "cannot create a timer");
    r = uv_poll_init(&daemon->loop, &daemon->alarm, daemon->alarm_fd);
    if (r == 0)
        r = uv_poll_start(&daemon->alarm, UV_READABLE, on_alarm);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(numbers); i++) {
        r = uv_signal_init(&daemon->loop, &daemon->signals[i]);
        if (r == 0)
            r = uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
    return r < 0 ? fail(why, r, "cannot set up the event loop: %s", uv_strerror(r)) : 0;
}

static int listen_and_serve(struct daemon *daemon, struct reason *why)
{
    int r = listener_open(&daemon->listener, daemon, why);

    if (r < 0)
        return r;
    r = shim_open(&daemon->shim, daemon, why);
    if (r < 0) {
        listener_close(&daemon->listener);
        return r;
    }
    recorder_is_on(daemon); /* which takes its memory before any job waits */
    log_info("listening on %s", daemon->listener.path);
    supervisor_started(daemon);
    thread_prefer_latency();
    serve(daemon);

    shim_close(&daemon->shim);
    surveys_stop(daemon);
    clients_drop_all(daemon);
    workers_stop_all(daemon);
    while (dispatch_actions(daemon), !list_empty(&daemon->workers) || daemon->surveyor.alive)
        uv_run(&daemon->loop, UV_RUN_ONCE);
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
    static struct daemon daemon;
    int r;

    daemon.settings = settings;
    daemon.config = settings->current;
    daemon.started_ns = clock_now();
    daemon.alarm_ns = NEVER;
    list_init(&daemon.reloads);
    list_init(&daemon.tenants);
    list_init(&daemon.tenant_stats);
    list_init(&daemon.workers);
    list_init(&daemon.clients);
    list_init(&daemon.polled);
    list_init(&daemon.auto_polled);
    list_init(&daemon.unflushed);
    leases_init(&daemon);
    signal(SIGHUP, SIG_IGN); /* until there is something to reload */
    supervisor_starting(&daemon);
    list_init(&daemon.recorder.accounts);
    raise_descriptor_limit();
    r = uv_loop_init(&daemon.loop);
    if (r < 0)
        return fail(why, r, "cannot set up the event loop: %s", uv_strerror(r));
    daemon.loop.data = &daemon;

    r = closer_start(why);
    if (r == 0)
        r = devices_discover(&daemon, why);
    if (r == 0)
        r = watch_signals_and_alarm(&daemon, why);
    if (r == 0)
        r = listen_and_serve(&daemon, why);

    uv_walk(&daemon.loop, close_handle, NULL);
    uv_run(&daemon.loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon.loop);
    arena_free(&daemon.arena);
    map_clear(&daemon.queues);
    recorder_clear(&daemon.recorder);
    tenant_stats_free_all(&daemon);
    free(daemon.devices);
    daemon = (struct daemon){ 0 }; /* so that a leak checker sees what was left behind */
    return r;
}
