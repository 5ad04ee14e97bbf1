#include "daemon/hosted/worker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/hosted/crash_history.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/resource.h"
#include "daemon/hosted/worker_link.h"

#define FIRST_BACK_OFF_NS (50 * MSEC)
#define LAST_BACK_OFF_NS (5 * SEC)
#define HEALTHY_AFTER_NS (10 * SEC)
#define EXIT_TIMEOUT_NS (2 * SEC)

#define NOT_STARTED "its worker has no context yet"

enum {
    FAILED_STARTS_MAX = 5,
    FEWEST_STREAMS = 2, /* one stream can then be kept for the highest priority */
};

static void on_timer(uv_timer_t *timer);

static void set_timer(struct worker *worker, int64_t delay_ns)
{
    uv_update_time(&worker->daemon->loop);
    uv_timer_start(&worker->timer, on_timer, (uint64_t)(delay_ns / MSEC), 0);
}

static unsigned workers_on(const struct daemon *daemon, const struct device *device)
{
    unsigned count = 0;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        count += worker->runner.device == device && !worker->retiring;
    return count;
}

unsigned worker_max_streams(const struct worker *worker)
{
    const struct device_info *info = &worker->runner.device->info;
    unsigned share;

    if (!info->stream_budget)
        return info->max_streams;
    share = info->stream_budget / MAX(workers_on(worker->daemon, worker->runner.device), 1);
    share -= MIN(share, info->stream_overhead);
    return MIN(MAX(share, FEWEST_STREAMS), info->max_streams);
}

void worker_warn_of_crowding(struct runner *runner, struct reason *warning)
{
    const struct worker *worker = container_of(runner, struct worker, runner);
    const struct device_info *info = &runner->device->info;
    unsigned workers = workers_on(worker->daemon, runner->device);
    unsigned wanted = workers * (worker_max_streams(worker) + info->stream_overhead);

    if (info->stream_budget && wanted > info->stream_budget)
        reason_set(warning,
                   "%s%sthe device's %u workers may want %u hardware queues of its %u, and then "
                   "take turns whatever their priority",
                   warning->text, *warning->text ? "; " : "", workers, wanted, info->stream_budget);
}

static void share_streams_anew(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        worker_send_settings(worker);
}

static void set_state(struct worker *worker, enum worker_state state)
{
    worker->state = state;
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        arbiter_suspend(&queue->scheduled, state != WORKER_READY);
}

/* Stopping a worker */

static void on_timer_closed(uv_handle_t *timer)
{
    struct worker *worker = container_of(timer, struct worker, timer);

    resources_destroy(worker);
    map_clear(&worker->jobs);
    list_remove(&worker->in_daemon);
    if (worker->owner)
        client_unref(worker->owner);
    quota_refund(worker->runner.tenant, QUOTA_WORKERS, 1);
    runner_destroy(&worker->runner);
    free(worker);
}

static void destroy_if_done(struct worker *worker)
{
    if (worker->retiring && !worker->process && !worker->refs &&
        !uv_is_closing((uv_handle_t *)&worker->timer))
        uv_close((uv_handle_t *)&worker->timer, on_timer_closed);
}

void worker_kill(struct worker *worker, const struct reason *why)
{
    if (!worker->process)
        return;
    if (!*worker->process->exit_reason.text)
        worker->process->exit_reason = *why;
    set_state(worker, WORKER_ENDING);
    child_kill(&worker->process->child);
}

/* Fails the requests and jobs that wait for a process. A later worker_demand() tries again. */
static void fail_waiters(struct worker *worker, const struct reason *why)
{
    worker_ref(worker);
    resources_fail_waiters(worker, -EIO, why);
    dispatch_fail_waiting(worker, why);
    worker_unref(worker);
}

/* Stops the worker for good. Its process exits when it sees the end of its socket. */
static void retire(struct worker *worker)
{
    if (worker->retiring)
        return;
    worker->retiring = true;
    uv_timer_stop(&worker->timer);
    if (worker->process) {
        set_state(worker, WORKER_ENDING);
        shutdown(worker->process->child.socket, SHUT_WR);
        set_timer(worker, EXIT_TIMEOUT_NS);
    }
    share_streams_anew(worker->daemon);
    destroy_if_done(worker);
}

void workers_stop_all(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        retire(worker);
        if (!worker->process)
            fail_waiters(worker, &(struct reason){ "gpuarbd is stopping" });
    }
}

void worker_watch(struct worker *worker)
{
    const struct config *config = worker->daemon->config;

    if (!worker_is_open(worker))
        return;
    if (worker->resource_in_flight)
        set_timer(worker, config->driver_timeout_ns);
    else if (worker->refs == 0)
        set_timer(worker, config->worker_idle_ns);
    else
        uv_timer_stop(&worker->timer);
}

struct worker *worker_ref(struct worker *worker)
{
    worker->refs++;
    return worker;
}

/* A GPU context is slow to create, so an unused shared worker waits a while for another client. */
void worker_unref(struct worker *worker)
{
    if (--worker->refs > 0)
        return;
    if (worker->retiring)
        destroy_if_done(worker);
    else if (worker->state != WORKER_READY || worker->owner)
        retire(worker);
    else if (!worker->resource_in_flight)
        worker_watch(worker);
}

static void free_process(struct child *child)
{
    free(container_of(child, struct worker_process, child));
}

static void discard_process(struct worker *worker)
{
    struct worker_process *process = worker->process;

    outbox_clear(&process->commands);
    ring_pair_close(&process->rings);
    worker->process = NULL;
    worker->runner.pid = 0;
    runner_slice_unsettable(&worker->runner, NOT_STARTED);
    worker->generation++;
    set_state(worker, WORKER_DOWN);
}

static struct reason exit_reason_of(const struct worker_process *process, int64_t status,
                                    int signal)
{
    struct reason exit_reason = process->exit_reason;

    if (*exit_reason.text)
        return exit_reason;
    if (signal)
        reason_set(&exit_reason, "the worker died of signal %d (%s)", signal, strsignal(signal));
    else
        reason_set(&exit_reason, "the worker died with exit status %d", (int)status);
    return exit_reason;
}

static bool was_killed_by_another(const struct worker_process *process, int signal)
{
    return !*process->exit_reason.text && (signal == SIGKILL || signal == SIGTERM);
}

/*
 * The daemon gives up on a worker that has never been ready, or that has died too often in a row.
 */
static void restart_or_give_up(struct worker *worker, const struct reason *exit_reason)
{
    bool too_many_failures = worker->failed_starts >= FAILED_STARTS_MAX;
    struct reason why = *exit_reason;

    if (too_many_failures)
        reason_prefix(&why, "%u workers in a row were lost", worker->failed_starts);
    if (too_many_failures || worker->retiring || !worker->builtins->ever_attached)
        fail_waiters(worker, &why);
    else
        set_timer(worker, worker->back_off_ns);
    worker->back_off_ns = CLAMP(2 * worker->back_off_ns, FIRST_BACK_OFF_NS, LAST_BACK_OFF_NS);
}

static void on_process_exit(struct child *child, int64_t status, int signal)
{
    struct worker_process *process = container_of(child, struct worker_process, child);
    struct worker *worker = worker_ref(process->worker);
    struct reason exit_reason;

    set_state(worker, WORKER_ENDING);
    worker_read_remaining(worker);
    exit_reason = exit_reason_of(process, status, signal);
    crash_history_add(worker, !was_killed_by_another(process, signal), &exit_reason);
    if (!worker->retiring)
        log_warning("worker %ju of tenant %s on device %u: %s", (uintmax_t)worker->id,
                    worker->runner.tenant->name, worker->runner.device->index, exit_reason.text);
    if (process->ready_ns && clock_now() - process->ready_ns > HEALTHY_AFTER_NS) {
        worker->back_off_ns = 0;
        worker->failed_starts = 0;
    }

    /*
     * A death while attaching a client's resource counts against that resource instead; see
     * blame().
     */
    worker->failed_starts +=
        !worker->resource_in_flight || worker->resource_in_flight == worker->builtins;
    uv_timer_stop(&worker->timer);
    discard_process(worker);
    dispatch_worker_lost(worker, &exit_reason);
    resources_lose_process(worker, &exit_reason);
    restart_or_give_up(worker, &exit_reason);
    worker_unref(worker);
}

/* Starting a worker */

static int open_link(struct worker *worker, struct reason *why)
{
    struct worker_process *process = worker->process;
    struct order order = {
        .kind = ORDER_OPEN,
        .device.options = worker->daemon->config->backend_options,
        .device.index = worker->runner.device->backend_index,
        .device.info = worker->runner.device->info,
    };
    int rings = ring_pair_create(&process->rings, why), r;

    if (rings < 0)
        return rings;
    snprintf(order.device.backend, sizeof(order.device.backend), "%s",
             worker->runner.device->backend);
    r = packet_send(process->child.socket, &order, sizeof(order), rings);
    close(rings);
    if (r == 0)
        r = child_watch(&process->child, worker_on_reports);
    return r < 0 ? fail(why, r, "cannot reach the new worker: %s", strerror(-r)) : 0;
}

static int start_process(struct worker *worker, struct reason *why)
{
    struct worker_process *process = calloc(1, sizeof(*process));
    int r;

    if (!process)
        return fail_no_memory(why);
    process->worker = worker;
    process->child = (struct child){ .exited = on_process_exit, .release = free_process };
    outbox_init(&process->commands);
    r = child_spawn(&process->child, &worker->daemon->loop, why);
    if (r < 0)
        return r;

    process->slice_ns = -1;
    worker->process = process;
    worker->runner.pid = process->child.handle.pid;
    set_state(worker, WORKER_OPENING);
    set_timer(worker, worker->daemon->config->driver_timeout_ns);
    if (open_link(worker, why) < 0)
        worker_kill(worker, why);
    return 0;
}

static void on_timer(uv_timer_t *timer)
{
    struct worker *worker = container_of(timer, struct worker, timer);
    struct reason why;

    /*
     * libuv runs timers just before it blocks. Stopping the loop lets the messages that are queued
     * here be sent at once.
     */
    uv_stop(timer->loop);
    if (worker->state == WORKER_READY && !worker->resource_in_flight) {
        if (worker->refs == 0)
            retire(worker);
    } else if (worker->state != WORKER_DOWN) {
        worker_kill(worker, &(struct reason){ "the driver did not answer within driver_timeout" });
    } else if (start_process(worker, &why) < 0) {
        log_warning("%s", why.text);
        worker->failed_starts++;
        restart_or_give_up(worker, &why);
    }
}

void worker_demand(struct worker *worker)
{
    if (worker->state == WORKER_DOWN && !uv_is_active((uv_handle_t *)&worker->timer))
        set_timer(worker, worker->back_off_ns);
}

void worker_opened(struct worker *worker, int result, const struct reason *why)
{
    struct reason exit_reason = *why;

    if (result < 0) {
        reason_prefix(&exit_reason, "the worker cannot open device %u",
                      worker->runner.device->index);
        worker_kill(worker, &exit_reason);
        return;
    }
    worker->process->opened = true;
    set_state(worker, WORKER_RESTORING);
    worker_send_settings(worker);
    resources_send_op(worker);
}

void worker_check_ready(struct worker *worker)
{
    if (worker->state != WORKER_RESTORING || resources_restoring(worker))
        return;
    worker->process->ready_ns = clock_now();
    set_state(worker, WORKER_READY);
    log_debug("worker %ju is ready", (uintmax_t)worker->id);
}

/* Stops the workers that no client uses, on a device whose hardware queues are scarce. */
static void retire_idle_workers(struct daemon *daemon, const struct device *device)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (worker->runner.device == device && worker->refs == 0)
            retire(worker);
}

int worker_for(struct client *client, struct device *device, struct worker **found,
               struct reason *why)
{
    struct daemon *daemon = client->daemon;
    struct client *owner = client->isolated ? client : NULL;
    struct worker *created;
    int r;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        if (worker->runner.device == device && worker->runner.tenant == client->tenant &&
            worker->owner == owner && !worker->retiring) {
            *found = worker_ref(worker);
            return 0;
        }
    }

    r = quota_check(client->tenant, QUOTA_WORKERS, 1, why);
    if (r < 0)
        return r;
    created = calloc(1, sizeof(*created));
    if (!created || resources_init(created) < 0) {
        free(created);
        return fail_no_memory(why);
    }
    created->daemon = daemon;
    created->id = daemon_new_id(daemon);
    runner_init(&created->runner, &dispatch_worker_ops, client->tenant, device, NOT_STARTED);
    uv_timer_init(&daemon->loop, &created->timer);
    quota_charge(client->tenant, QUOTA_WORKERS, 1);
    if (device->info.stream_budget)
        retire_idle_workers(daemon, device);
    created->owner = owner ? client_ref(owner) : NULL;
    list_append(&daemon->workers, &created->in_daemon);
    share_streams_anew(daemon);
    *found = worker_ref(created);
    return 0;
}
