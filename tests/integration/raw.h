/* The protocol without the library: for status, and for what the library would never send. */
#pragma once

#include <gpuarb.h>

#include "client/lib/call.h" /* REQUEST() */
#include "tests/integration/harness.h"

/* MESSAGE(Trim, trim, .queue = 1) */
#define MESSAGE(Type, type, ...)                                                                   \
    (&(Gpuarb__##Type){ .base = PROTOBUF_C_MESSAGE_INIT(&gpuarb__##type##__descriptor),            \
                        __VA_ARGS__ })
#define EMPTY (&(Gpuarb__Empty)GPUARB__EMPTY__INIT)

/* Each returns a socket: before the handshake, and after it. */
int raw_connect(const struct daemon *daemon);
int raw_greet(const struct daemon *daemon);

/* A socket of this process that a child has connected, and so is the peer of. It is left stopped.
 */
int raw_connect_by_child(const struct daemon *daemon, pid_t *child);

/* fd is -1 for none. */
void raw_send_bytes(int socket, const void *packet, size_t size, int fd);
void raw_send(int socket, const Gpuarb__Request *request, int fd);

/* The next whole reply but kicks, or NULL at a hang-up. It lasts until the next, on any socket. */
const Gpuarb__Reply *raw_receive(int socket);

/* Tags the request, and requires that the next reply be its own. */
const Gpuarb__Reply *raw_call(int socket, Gpuarb__Request *request, int fd);

/* These last as long as a reply. */
const Gpuarb__Status *daemon_status(const struct daemon *daemon);
const Gpuarb__QueueStatus *queue_status(const struct daemon *daemon, gpuarb_queue queue);
const Gpuarb__WorkerStatus *worker_status(const struct daemon *daemon, gpuarb_queue queue);

/* NULL if the status lacks it. */
const Gpuarb__QueueStatus *find_queue(const Gpuarb__Status *status, gpuarb_queue queue);

/* Whether both have run a good while, and one has had about that many times the other's time. */
bool has_had_about(const struct daemon *daemon, gpuarb_queue one, int times, gpuarb_queue other);
