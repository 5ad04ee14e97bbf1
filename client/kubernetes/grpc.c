#include "client/kubernetes/grpc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "client/kubernetes/grpc_call.h"

struct grpc_server {
    uv_pipe_t listener;
    const struct grpc_method *methods;
    void *context;
    struct list connections;
};

struct grpc_connection {
    uv_pipe_t pipe;
    struct list in_server;
    struct grpc_calls calls;
    char incoming[16 * KIB];
};

struct grpc_write {
    uv_write_t request;
    char data[];
};

/* A server and a connection each begin with their handle. */
static void free_owner(uv_handle_t *handle)
{
    free(handle);
}

static void drop(struct grpc_connection *connection)
{
    list_remove(&connection->in_server);
    grpc_calls_close(&connection->calls);
    uv_close((uv_handle_t *)&connection->pipe, free_owner);
}

/* A write fails only if the peer is gone, which the reader notices too. */
static void on_written(uv_write_t *request, int status)
{
    (void)status;
    free(container_of(request, struct grpc_write, request));
}

static int write_copy(struct grpc_connection *connection, const uint8_t *data, size_t size)
{
    struct grpc_write *copy = malloc(sizeof(*copy) + size);
    uv_buf_t buffer;
    int r;

    if (!copy)
        return -ENOMEM;
    buffer = uv_buf_init(memcpy(copy->data, data, size), (unsigned)size);
    r = uv_write(&copy->request, (uv_stream_t *)&connection->pipe, &buffer, 1, on_written);
    if (r < 0)
        free(copy);
    return r;
}

static void flush_or_drop(struct grpc_connection *connection)
{
    const uint8_t *data;
    ssize_t size;

    do
        size = nghttp2_session_mem_send(connection->calls.session, &data);
    while (size > 0 && write_copy(connection, data, (size_t)size) == 0);
    if (size != 0 || !nghttp2_session_want_read(connection->calls.session))
        drop(connection);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    struct grpc_connection *connection = handle->data;

    (void)suggested;
    *buffer = uv_buf_init(connection->incoming, sizeof(connection->incoming));
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    struct grpc_connection *connection = stream->data;
    nghttp2_session *session = connection->calls.session;

    if (size < 0 || nghttp2_session_mem_recv(session, (uint8_t *)buffer->base, (size_t)size) < 0)
        drop(connection);
    else
        flush_or_drop(connection);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct grpc_server *server = listener->data;
    struct grpc_connection *connection = status == 0 ? calloc(1, sizeof(*connection)) : NULL;

    if (!connection)
        return;
    uv_pipe_init(listener->loop, &connection->pipe, false);
    connection->pipe.data = connection;
    list_append(&server->connections, &connection->in_server);
    if (grpc_calls_open(&connection->calls, server->methods, server->context) < 0 ||
        uv_accept(listener, (uv_stream_t *)&connection->pipe) < 0 ||
        uv_read_start((uv_stream_t *)&connection->pipe, lend_buffer, on_read) < 0)
        drop(connection);
    else
        flush_or_drop(connection);
}

/* libuv would shorten a long path without saying so. */
static int listen_at(struct grpc_server *server, const char *path)
{
    const bool fits = strlen(path) < sizeof((struct sockaddr_un){ 0 }.sun_path);
    int r = fits ? uv_pipe_bind(&server->listener, path) : UV_ENAMETOOLONG;

    return r < 0 ? r : uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
}

struct grpc_server *grpc_server_open(uv_loop_t *loop, const char *path,
                                     const struct grpc_method *methods, void *context,
                                     struct reason *why)
{
    struct grpc_server *server = malloc(sizeof(*server));
    int r = UV_ENOMEM;

    if (server) {
        *server = (struct grpc_server){ .methods = methods, .context = context };
        list_init(&server->connections);
        uv_pipe_init(loop, &server->listener, false);
        server->listener.data = server;
        r = listen_at(server, path);
        if (r == 0)
            return server;
        grpc_server_close(server);
    }
    reason_set(why, "cannot listen on %s: %s", path, uv_strerror(r));
    return NULL;
}

bool grpc_server_refresh(struct grpc_server *server)
{
    bool reached_all = true;

    list_for_each_safe (connection, &server->connections, struct grpc_connection, in_server) {
        reached_all &= grpc_calls_refresh(&connection->calls);
        flush_or_drop(connection);
    }
    return reached_all;
}

void grpc_server_close(struct grpc_server *server)
{
    list_for_each_safe (connection, &server->connections, struct grpc_connection, in_server)
        drop(connection);
    uv_close((uv_handle_t *)&server->listener, free_owner);
}
