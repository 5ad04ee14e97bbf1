#include "daemon/server/server.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/closer.h"
#include "base/log.h"
#include "base/spin.h"
#include "daemon/server/client.h"
#include "daemon/server/device.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/listener.h"
#include "daemon/server/transport.h"
#include "daemon/server/worker.h"
#include "daemon/server/worker_link.h"

/* Rings go unwatched during a system call, so while they carry the work sockets get fewer looks. */
#define SOCKET_POLL_NS (16 * USEC)

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->loop->data;

    log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    server->stopping = true;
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

/* Returns when it must run again at the latest. */
static int64_t take_turn(struct server *server)
{
    int64_t wake;

    workers_poll(server);
    clients_poll(server);
    do {
        wake = dispatch_actions(server);
        workers_flush(server);
    } while (clients_flush(server, &wake)); /* dropping a client cancels its jobs */
    return wake;
}

static void serve(struct server *server)
{
    struct spinner spinner = { 0 };
    int64_t polled_ns = 0;

    for (; !server->stopping; server->turn++) {
        int64_t wake = take_turn(server), now = clock_now();
        bool spin = server->busy_poll_queues || now - server->active_ns < SPIN_WINDOW_NS;

        if (!(spin && spinner_pause(&spinner, now)) && workers_sleep(server) &&
            clients_sleep(server)) {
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
    const int numbers[ARRAY_SIZE(server->signals)] = { SIGTERM, SIGINT };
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

static int listen_and_serve(struct server *server, struct listener *listener, struct reason *why)
{
    int r = listener_open(listener, server, why);

    if (r < 0)
        return r;
    log_info("listening on %s", listener->path);
    sd_notify(true, "READY=1");
    thread_prefer_latency();
    serve(server);
    listener_close(listener);

    clients_drop_all(server);
    workers_stop_all(server);
    while (dispatch_actions(server), !list_empty(&server->workers))
        uv_run(&server->loop, UV_RUN_ONCE);
    return 0;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

int server_run(const struct config *config, struct reason *why)
{
    static struct server server;
    struct listener listener;
    int r;

    server.config = config;
    server.started_ns = clock_now();
    server.alarm_ns = NEVER;
    list_init(&server.tenants);
    list_init(&server.workers);
    list_init(&server.clients);
    list_init(&server.polled);
    list_init(&server.unflushed);
    signal(SIGPIPE, SIG_IGN);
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
        r = listen_and_serve(&server, &listener, why);

    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    arena_free(&server.arena);
    map_clear(&server.queues);
    free(server.devices);
    server = (struct server){ 0 }; /* so that a leak checker sees what was left behind */
    return r;
}
