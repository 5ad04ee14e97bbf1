#include "daemon/hosted/worker_link.h"

#include <string.h>

#include "base/closer.h"
#include "base/pin.h"
#include "base/spin.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/resource.h"
#include "proto/packet.h"

#define PING_AFTER_NS (20 * MSEC)

enum {
    MESSAGES_PER_TURN = 64
};

static const struct reason malformed = { "the worker sent nonsense" };

static bool has_rings(const struct worker *worker)
{
    return worker->process && worker->process->rings.memory;
}

static void fill_command(struct worker *worker, char *packet, const struct worker_command *command,
                         const void *extra, size_t extra_bytes)
{
    if (!packet) {
        worker_kill(worker, &(struct reason){ "gpuarbd is out of memory" });
        return;
    }
    memcpy(packet, command, sizeof(*command));
    if (extra_bytes)
        memcpy(packet + sizeof(*command), extra, extra_bytes);
}

void worker_send_command(struct worker *worker, const struct worker_command *command,
                         const void *extra, size_t extra_bytes)
{
    if (worker_is_open(worker))
        fill_command(worker,
                     outbox_add(&worker->process->commands, sizeof(*command) + extra_bytes, true),
                     command, extra, extra_bytes);
}

void worker_send_with_payload(struct worker *worker, const struct worker_command *command,
                              struct payload *payload, size_t offset, size_t bytes)
{
    if (worker_is_open(worker))
        fill_command(worker,
                     outbox_add_with_payload(&worker->process->commands, sizeof(*command), payload,
                                             offset, bytes),
                     command, NULL, 0);
}

/* This order goes by socket to the service thread, because the driver takes about a millisecond. */
static void send_slice(struct worker *worker)
{
    struct worker_process *process = worker->process;
    const struct order order = { ORDER_SLICE,
                                 .slice_ns = worker->runner.scheduled.wanted.slice_ns };

    if (!worker->runner.device->info.has_time_slices || process->slice_unanswered ||
        process->slice_ns == order.slice_ns)
        return;
    process->slice_ns = order.slice_ns;
    process->slice_unanswered = true;
    if (packet_send(process->child.socket, &order, sizeof(order), -1) < 0)
        runner_slice_unsettable(&worker->runner, "gpuarbd cannot reach its worker");
}

static int take_slice(struct worker *worker, const struct report *report)
{
    if (!worker->process->slice_unanswered)
        return -EPROTO;
    worker->process->slice_unanswered = false;
    if (report->done.result < 0)
        runner_slice_unsettable(&worker->runner, report->done.why.text);
    else
        arbiter_slice_applied(&worker->runner.scheduled, true, worker->process->slice_ns);
    worker_send_settings(worker);
    return 0;
}

void worker_send_settings(struct worker *worker)
{
    struct runner_settings now = {
        .max_streams = worker->max_streams,
        .busy_poll = worker->runner.polled_queues > 0,
        .shared_cpu = worker_keeps_own_cpu(worker) ? NO_CPU : thread_pinned_cpu(),
        .preload_ns = worker->runner.scheduled.wanted.preload_ns,
    };
    struct runner_settings *sent;

    if (!worker_is_open(worker))
        return;
    sent = &worker->process->settings;
    if (sent->max_streams != now.max_streams || sent->busy_poll != now.busy_poll ||
        sent->shared_cpu != now.shared_cpu || sent->preload_ns != now.preload_ns)
        worker_send_command(
            worker, &(struct worker_command){ .kind = COMMAND_SETTINGS, .settings = now }, NULL, 0);
    *sent = now;
    send_slice(worker);
}

static int take_report(struct worker *worker, struct report *report, size_t size,
                       struct packet_fds *fds)
{
    if (size >= sizeof(report->kind) && report->kind == REPORT_KICK)
        return 0;
    if (size < sizeof(*report))
        return -EPROTO;
    if (report->kind == REPORT_KERNEL)
        return resources_take_kernel(worker, report, size);

    report->done.why.text[sizeof(report->done.why.text) - 1] = '\0';
    if (report->kind == REPORT_FAULT) {
        worker_kill(worker, &report->done.why);
        return 0;
    }
    if (report->kind == REPORT_SLICE)
        return take_slice(worker, report);
    if (report->kind != REPORT_DONE || report->done.result > 0)
        return -EPROTO;
    if (worker->process->opened)
        return resources_take_answer(worker, report, fds);
    if (worker->state == WORKER_OPENING || report->done.result < 0)
        worker_opened(worker, report->done.result, &report->done.why);
    return 0;
}

static void read_reports(struct worker *worker, size_t most)
{
    struct worker_process *process = worker->process;
    struct report *report = (struct report *)worker->daemon->packet;
    ssize_t size = 0;

    while (most-- && size >= 0) {
        struct packet_fds fds;

        size = packet_receive(process->child.socket, report, PACKET_MAX, &fds);
        if (size > PACKET_MAX || (size > 0 && take_report(worker, report, (size_t)size, &fds) < 0))
            worker_kill(worker, &malformed);
        for (size_t i = 0; i < fds.count; i++)
            close_later(fds.fds[i]);
    }

    /*
     * The process closed its socket and is exiting. An empty reason lets the exit status explain
     * it.
     */
    if (size < 0 && size != -EAGAIN && process->child.poll.data) {
        uv_poll_stop(&process->child.poll);
        if (!worker->retiring)
            worker_kill(worker, &(struct reason){ "" });
    }
}

void worker_on_reports(uv_poll_t *poll, int status, int events)
{
    struct worker_process *process = container_of(poll, struct worker_process, child.poll);

    (void)status;
    (void)events;
    process->worker->daemon->active_ns = clock_now();
    read_reports(process->worker, MESSAGES_PER_TURN);
}

static void set_silent(struct worker *worker, bool silent)
{
    if (worker->process->silent == silent)
        return;
    worker->process->silent = silent;
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        arbiter_stall(&queue->scheduled, silent);
}

static void note_heartbeat(struct worker *worker)
{
    worker->process->quiet_since_ns = 0;
    worker->process->pinged = false;
    set_silent(worker, false);
}

static void read_events(struct worker *worker, size_t most)
{
    char *packet = worker->daemon->packet;
    const struct event *event = (const struct event *)packet;

    while (most--) {
        ssize_t size = ring_read(&worker->process->rings.in, packet);

        if (size == -EAGAIN)
            return;
        if (size < (ssize_t)sizeof(*event) || size == PACKET_MAX) {
            worker_kill(worker, &malformed);
            return;
        }
        packet[size] = '\0';
        worker->daemon->active_ns = clock_now();
        note_heartbeat(worker);
        if (event->kind == EVENT_ENDED || event->kind == EVENT_COUNTERS)
            worker->process->counters = event->counters;
        if (event->kind != EVENT_COUNTERS &&
            dispatch_event(worker, event, packet + sizeof(*event)) < 0)
            worker_kill(worker, &malformed);
    }
}

void worker_read_remaining(struct worker *worker)
{
    if (has_rings(worker))
        read_events(worker, RING_BYTES / sizeof(struct event));
    read_reports(worker, SIZE_MAX);
    set_silent(worker, false);
}

/* An ending process's rings are not polled. worker_read_remaining() reads them after its exit. */
static bool is_linked(const struct worker *worker)
{
    return has_rings(worker) && worker->state != WORKER_ENDING;
}

void workers_poll(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (is_linked(worker))
            read_events(worker, MESSAGES_PER_TURN);
}

/*
 * A quiet worker is pinged before it counts as silent, since it may just be running a long kernel.
 */
static bool watch_for_silence(struct worker *worker, int64_t now, int64_t *wake_ns)
{
    struct worker_process *process = worker->process;
    int64_t due_ns;

    if (!process->quiet_since_ns)
        process->quiet_since_ns = now;
    due_ns = process->quiet_since_ns +
             (process->pinged ? worker->daemon->config->silence_timeout_ns : PING_AFTER_NS);
    if (now < due_ns) {
        *wake_ns = MIN(*wake_ns, due_ns);
    } else if (process->pinged) {
        set_silent(worker, !ring_readable(&process->rings.in));
        return process->silent;
    } else {
        worker_send_command(worker, &(struct worker_command){ .kind = COMMAND_PING }, NULL, 0);
        process->pinged = true;
        process->quiet_since_ns = now;
    }
    return now >= due_ns;
}

bool workers_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns)
{
    bool acted = false;

    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (is_linked(worker) && worker->jobs.count && !worker->process->silent)
            acted |= watch_for_silence(worker, now, wake_ns);
    return acted;
}

static int flush_commands(struct worker *worker)
{
    struct worker_process *process = worker->process;
    int r = outbox_flush(&process->commands, -1, &process->rings.out);

    if (r != FLUSHED || !process->grants_are_stale)
        return r;
    dispatch_grants_anew(worker);
    return outbox_flush(&process->commands, -1, &process->rings.out);
}

void workers_flush(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon) {
        struct ring *ring;
        int r;

        if (!is_linked(worker) || list_empty(&worker->process->commands.packets))
            continue;
        ring = &worker->process->rings.out;
        r = flush_commands(worker);
        worker->process->has_more_to_flush = r == FLUSHED_ENOUGH;
        if (r < 0)
            worker_kill(worker, &malformed);
        if (ring_take_sleeping_reader(ring))
            futex_wake(&ring->shared->reader_asleep);
    }
}

bool workers_sleep(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (is_linked(worker) &&
            (worker->process->has_more_to_flush || !ring_reader_sleep(&worker->process->rings.in)))
            return false;
    return true;
}

void workers_wake(struct daemon *daemon)
{
    list_for_each (worker, &daemon->workers, struct worker, in_daemon)
        if (is_linked(worker))
            ring_reader_wake(&worker->process->rings.in);
}
