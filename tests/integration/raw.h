/* Speaks the wire protocol directly, to read status and to send what the library never would. */
#pragma once

#include <gpuarb.h>

#include "client/lib/call.h" /* REQUEST() */
#include "tests/integration/harness.h"

/* Makes a protobuf message literal, as in MESSAGE(Trim, trim, .queue = 1). */
#define MESSAGE(Type, type, ...)                                                                   \
    (&(Gpuarb__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&gpuarb__##type##__descriptor),            \
                        __VA_ARGS__ })
#define EMPTY (&(Gpuarb__Empty)GPUARB__EMPTY__INIT)

/* Both return a connected socket. raw_greet() also completes the handshake. */
int raw_connect(const struct daemon *daemon);
int raw_greet(const struct daemon *daemon);

/*
 * Returns a socket that a forked child connected, so the daemon takes the child for its peer. The
 * child is left stopped.
 */
int raw_connect_by_child(const struct daemon *daemon, pid_t *child);

/* fd is a descriptor to pass along, or -1 for none. */
void raw_send_bytes(int socket, const void *packet, size_t size, int fd);
void raw_send(int socket, const Gpuarb__Request *request, int fd);

/*
 * Returns the next reply, or NULL if the daemon hung up. It joins fragments and skips kicks. The
 * reply is valid until the next one is received on any socket.
 */
const Gpuarb__Reply *raw_receive(int socket);

/* Tags and sends the request, and requires that the next reply carries the same tag. */
const Gpuarb__Reply *raw_call(int socket, Gpuarb__Request *request, int fd);

/* The results are valid until the next reply is received. */
const Gpuarb__Status *daemon_status(const struct daemon *daemon);
const Gpuarb__QueueStatus *queue_status(const struct daemon *daemon, gpuarb_queue queue);
const Gpuarb__WorkerStatus *worker_status(const struct daemon *daemon, gpuarb_queue queue);

/* Returns NULL if the status does not list the queue. */
const Gpuarb__QueueStatus *find_queue(const Gpuarb__Status *status, gpuarb_queue queue);

/*
 * Whether queue `one` has used `times` as much GPU time as queue `other`, to within 25%. False
 * until they have run for long enough to tell.
 */
bool has_had_about(const struct daemon *daemon, gpuarb_queue one, int times, gpuarb_queue other);
