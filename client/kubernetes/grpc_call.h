/* The gRPC calls of a connection. Each call is one stream of an HTTP/2 session. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/list.h"
#include "client/kubernetes/grpc.h"

/* This is the user data of the session. */
struct grpc_calls {
    nghttp2_session *session;
    const struct grpc_method *methods;
    void *context;
    struct list open;
};

/* The caller moves bytes to and from calls->session. Close the calls even after an error. */
int grpc_calls_open(struct grpc_calls *calls, const struct grpc_method *methods, void *context);
bool grpc_calls_refresh(struct grpc_calls *calls);
void grpc_calls_close(struct grpc_calls *calls);
