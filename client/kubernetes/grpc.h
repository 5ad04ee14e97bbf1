/*
 * A gRPC server on a Unix socket, with as much of the protocol as the kubelet needs: a call has one
 * uncompressed request, and either one reply or an endless stream of replies.
 */
#pragma once

#include <uv.h>

#include "proto/wire.h"

struct grpc_method {
    const char *path; /* "/package.Service/Method"; NULL ends a table */
    const ProtobufCMessageDescriptor *request_type;

    /* Returns the reply, allocated in the arena. After NULL the call fails, with *why. */
    const void *(*answer)(void *context, const void *request, struct arena *arena,
                          struct reason *why);
    bool streams;
};

struct grpc_server;

/* The methods and the context must outlive the server. Returns NULL after an error. */
struct grpc_server *grpc_server_open(uv_loop_t *loop, const char *path,
                                     const struct grpc_method *methods, void *context,
                                     struct reason *why);

/*
 * Answers each streaming call again, and sends the reply if it differs from the last. Returns false
 * if a call was still sending its last reply, and so needs another refresh.
 */
bool grpc_server_refresh(struct grpc_server *server);

/* Removes the socket and drops its connections. No method is called afterwards. */
void grpc_server_close(struct grpc_server *server);
