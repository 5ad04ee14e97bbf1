/*
 * A request queue is a leased queue that outlives its connection. While it has no connection, a
 * thread keeps trying to make one. Each request holds a reference to the connection that it began
 * on, so a connection is freed only when its last request is.
 */
#pragma once

#include <gpuarb.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/reason.h"

struct queue_connection {
    atomic_uint refs;
    gpuarb_client *client;
    gpuarb_queue queue;
};

void queue_connection_unref(struct queue_connection *connection);

gpuarb_request_queue *request_queue_ref(gpuarb_request_queue *queue);
void request_queue_unref(gpuarb_request_queue *queue);

/*
 * Takes a reference to the current connection. Returns -ENOTCONN, and why there is no connection,
 * or -ESTALE if the queue is closed.
 */
int request_queue_connection(gpuarb_request_queue *queue, struct queue_connection **connection,
                             struct reason *why);

/* Reports that the connection has failed, and starts to rejoin unless another thread already has.
 */
void request_queue_lose(gpuarb_request_queue *queue, struct queue_connection *connection,
                        const struct reason *why);

/* Whether the error means that there is no daemon to refuse or grant anything. */
bool error_means_no_daemon(int error);
