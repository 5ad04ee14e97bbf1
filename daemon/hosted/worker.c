#include "daemon/hosted/worker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/resource.h"
#include "daemon/hosted/room.h"
#include "daemon/hosted/stream_budget.h"
#include "daemon/hosted/worker_link.h"

#define FIRST_BACK_OFF_NS (50 * MSEC)
#define LAST_BACK_OFF_NS (5 * SEC)
#define HEALTHY_AFTER_NS (10 * SEC)
#define EXIT_TIMEOUT_NS (2 * SEC)

#define NOT_STARTED "its worker has no context yet"

enum {
    FAILED_STARTS_MAX = 5,
};

static void on_timer(uv_timer_t *timer);

static void set_timer(struct worker *worker, int64_t delay_ns)
{
    uv_update_time(&worker->daemon->loop);
    uv_timer_start(&worker->timer, on_timer, (uint64_t)(delay_ns / MSEC), 0);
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
    worker_stop_asking(worker);
    resources_fail_waiters(worker, -EIO, why);
    dispatch_fail_waiting(worker, why);
    worker_unref(worker);
}

/* The quotas are refunded at once, so that a program that follows this one finds them free. */
static void retire(struct worker *worker)
{
    struct runner *runner = &worker->runner;

    if (worker->retiring)
        return;
    worker->retiring = true;
    usage_meter_close(&worker->meter);
    worker_stop_asking(worker);
    quota_refund(runner->tenant, QUOTA_WORKERS, 1);
    quota_refund(runner->tenant, QUOTA_DEVICE_MEMORY, runner->device->info.context_bytes);
    uv_timer_stop(&worker->timer);
    if (worker->process) {
        set_state(worker, WORKER_ENDING);
        shutdown(worker->process->child.socket, SHUT_WR);
        set_timer(worker, EXIT_TIMEOUT_NS);
    }
    resources_shed_slabs(worker, 0);
    stream_budget_divide(worker->daemon, runner->device);
    destroy_if_done(worker);
}

void worker_retire(struct worker *worker)
{
    retire(worker);
    if (!worker->process)
        fail_waiters(worker, &(struct reason){ "the worker is stopping" });
}

void workers_stop_all(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        worker_retire(worker);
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

/* A GPU context is slow to create, so an unused worker waits a while for another queue. */
void worker_unref(struct worker *worker)
{
    if (--worker->refs > 0)
        return;
    if (worker->retiring)
        destroy_if_done(worker);
    else if (worker->state != WORKER_READY)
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
    bool retries;

    set_state(worker, WORKER_ENDING);
    worker_read_remaining(worker);
    retries = process->lacked_room && !worker->retiring;
    exit_reason = exit_reason_of(process, status, signal);
    dispatch_name_running_queues(worker, &exit_reason);
    if (!worker->retiring && !retries)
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
        !retries && (!worker->resource_in_flight || worker->resource_in_flight == worker->builtins);
    uv_timer_stop(&worker->timer);
    discard_process(worker);
    dispatch_worker_lost(worker, &exit_reason);
    resources_lose_process(worker, &exit_reason);
    if (!retries)
        restart_or_give_up(worker, &exit_reason);
    else if (!worker_awaits_room(worker))
        worker_demand(worker);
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
    worker->runner.pid = process->child.pid;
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
        if (result == -ENOMEM) {
            reason_set(&exit_reason, "%s; " HOW_TO_SHARE_A_CONTEXT, exit_reason.text);
            worker->process->lacked_room =
                worker_await_room(worker, worker->runner.device->info.context_bytes);
        }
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

struct worker *worker_new(struct tenant *tenant, struct device *device,
                          const struct context_key *key)
{
    struct worker *worker = calloc(1, sizeof(*worker));

    if (!worker || resources_init(worker) < 0) {
        free(worker);
        return NULL;
    }
    worker->daemon = tenant->daemon;
    worker->id = daemon_new_id(worker->daemon);
    worker->key = *key;
    runner_init(&worker->runner, &dispatch_worker_ops, tenant, device, NOT_STARTED);
    uv_timer_init(&worker->daemon->loop, &worker->timer);
    quota_charge(tenant, QUOTA_WORKERS, 1);
    quota_charge(tenant, QUOTA_DEVICE_MEMORY, device->info.context_bytes);
    list_append(&worker->daemon->workers, &worker->in_daemon);
    stream_budget_divide(worker->daemon, device);
    return worker_ref(worker);
}
