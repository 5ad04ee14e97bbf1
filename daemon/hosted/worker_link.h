/*
 * Messages to and from a worker's process. Clients' kernels run in that process, and on the CPU
 * back end they can corrupt its memory. So every message is checked, and a malformed message gets
 * the process killed.
 */
#pragma once

#include "daemon/hosted/worker.h"

/* The callback for the process's socket. */
void worker_on_reports(uv_poll_t *poll, int status, int events);

/* Reads the events and reports that a process left behind when it exited. */
void worker_read_remaining(struct worker *worker);

/*
 * Queues a command and the bytes that follow it. Kills the process if there is no memory for that.
 */
void worker_send_command(struct worker *worker, const struct worker_command *command,
                         const void *extra, size_t extra_bytes);
void worker_send_with_payload(struct worker *worker, const struct worker_command *command,
                              struct payload *payload, size_t offset, size_t bytes);
void worker_send_settings(struct worker *worker); /* sends only what has changed */

/* Sharing a CPU adds context switches to each job, and busy_poll asks to spend a core instead. */
static inline bool worker_keeps_own_cpu(const struct worker *worker)
{
    return worker->runner.busy_polled_queues > 0;
}

/* The event loop calls these. */
void workers_poll(struct daemon *daemon);
bool workers_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns); /* true if it acted */
void workers_flush(struct daemon *daemon);
bool workers_sleep(struct daemon *daemon); /* false if a ring has work */
void workers_wake(struct daemon *daemon);
