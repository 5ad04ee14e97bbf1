/*
 * Messages to and from a worker's process. A client's kernel runs in that process, and on the CPU
 * can write all over it, so what it says is checked: nonsense gets it killed.
 */
#pragma once

#include "daemon/hosted/worker.h"

/* The callback for the process's socket. */
void worker_on_reports(uv_poll_t *poll, int status, int events);

/* Reads all that a process left behind. */
void worker_read_remaining(struct worker *worker);

/* Queues a command and the bytes that follow it. One that cannot be queued costs the process. */
void worker_send_command(struct worker *worker, const struct command *command, const void *extra,
                         size_t extra_bytes);
void worker_send_settings(struct worker *worker); /* if they have changed */

/* For the loop. */
void workers_poll(struct daemon *daemon);
bool workers_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns); /* true if it acted */
void workers_flush(struct daemon *daemon);
bool workers_sleep(struct daemon *daemon); /* false if a ring has work */
void workers_wake(struct daemon *daemon);
