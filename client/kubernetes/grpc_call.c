#include "client/kubernetes/grpc_call.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PREFIX_BYTES = 5, /* before each message: a compression flag and a big-endian length */
    REQUEST_MAX = 4 << 20,
    CALLS_MAX = 64,
};

#define STATUS_OK "0"
#define STATUS_INVALID_ARGUMENT "3"
#define STATUS_UNIMPLEMENTED "12"

struct grpc_bytes {
    uint8_t *data;
    size_t size;
};

struct grpc_call {
    struct list in_connection;
    int32_t stream_id;
    const struct grpc_method *method; /* NULL if it is unknown */
    struct grpc_bytes request, reply;
    size_t sent;        /* of the reply */
    const char *status; /* NULL until the call's last reply has been made */
    struct reason why;
};

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                         NGHTTP2_NV_FLAG_NONE };
}

static void free_call(struct grpc_call *call)
{
    list_remove(&call->in_connection);
    free(call->request.data);
    free(call->reply.data);
    free(call);
}

/* Replies */

static const void *decode_request(struct grpc_call *call, struct arena *arena)
{
    const struct grpc_bytes *in = &call->request;
    const void *request = NULL;

    if (in->size >= PREFIX_BYTES && in->data[0] == 0)
        request = wire_decode(call->method->request_type, arena, in->data + PREFIX_BYTES,
                              in->size - PREFIX_BYTES);
    if (!request)
        reason_set(&call->why, "the request is malformed or compressed");
    return request;
}

/* A message that repeats the call's last reply is dropped. */
static int set_reply(struct grpc_call *call, const ProtobufCMessage *message)
{
    const size_t size = PREFIX_BYTES + protobuf_c_message_get_packed_size(message);
    const uint32_t length = htonl((uint32_t)(size - PREFIX_BYTES));
    uint8_t *data = calloc(1, size);

    if (!data)
        return fail_no_memory(&call->why);
    memcpy(data + 1, &length, sizeof(length));
    protobuf_c_message_pack(message, data + PREFIX_BYTES);
    if (size != call->reply.size || memcmp(data, call->reply.data, size) != 0)
        call->sent = 0;
    free(call->reply.data);
    call->reply = (struct grpc_bytes){ data, size };
    return 0;
}

static void answer(const struct grpc_calls *calls, struct grpc_call *call)
{
    struct arena arena = { 0 };
    const void *request = decode_request(call, &arena), *reply = NULL;

    if (request)
        reply = call->method->answer(calls->context, request, &arena, &call->why);
    if (!reply || set_reply(call, reply) < 0)
        call->status = STATUS_INVALID_ARGUMENT;
    else if (!call->method->streams)
        call->status = STATUS_OK;
    arena_free(&arena);
}

/* gRPC wants the message in printable ASCII, with percent-encoding. */
static int submit_status(nghttp2_session *session, const struct grpc_call *call)
{
    char message[3 * sizeof(call->why.text)] = "", *end = message;
    nghttp2_nv trailers[2];

    for (const unsigned char *c = (const unsigned char *)call->why.text; *c; c++)
        end += sprintf(end, *c >= ' ' && *c <= '~' && *c != '%' ? "%c" : "%%%02X", *c);
    trailers[0] = header("grpc-status", call->status);
    trailers[1] = header("grpc-message", message);
    return nghttp2_submit_trailer(session, call->stream_id, trailers, ARRAY_SIZE(trailers));
}

static ssize_t read_reply(nghttp2_session *session, int32_t stream_id, uint8_t *buffer, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *user_data)
{
    struct grpc_call *call = source->ptr;
    const size_t size = MIN(room, call->reply.size - call->sent);

    (void)stream_id, (void)user_data;
    if (size > 0) {
        memcpy(buffer, call->reply.data + call->sent, size);
        call->sent += size;
        return (ssize_t)size;
    }
    if (!call->status)
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return submit_status(session, call) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int respond(const struct grpc_calls *calls, struct grpc_call *call)
{
    const nghttp2_nv headers[] = { header(":status", "200"),
                                   header("content-type", "application/grpc") };
    const nghttp2_data_provider body = { .source.ptr = call, .read_callback = read_reply };

    if (call->method) {
        answer(calls, call);
    } else {
        call->status = STATUS_UNIMPLEMENTED;
        reason_set(&call->why, "there is no such method");
    }
    return nghttp2_submit_response(calls->session, call->stream_id, headers, ARRAY_SIZE(headers),
                                   &body);
}

/* A call whose last reply is still being sent catches up at the next refresh. */
bool grpc_calls_refresh(struct grpc_calls *calls)
{
    bool reached_all = true;

    list_for_each (call, &calls->open, struct grpc_call, in_connection) {
        if (!call->reply.data || call->status)
            continue;
        if (call->sent == call->reply.size) {
            answer(calls, call);
            nghttp2_session_resume_data(calls->session, call->stream_id);
        } else {
            reached_all = false;
        }
    }
    return reached_all;
}

/* Requests */

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    struct grpc_calls *calls = user_data;
    struct grpc_call *call;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    call = calloc(1, sizeof(*call));
    if (!call)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    call->stream_id = frame->hd.stream_id;
    list_append(&calls->open, &call->in_connection);
    return nghttp2_session_set_stream_user_data(session, call->stream_id, call);
}

/* nghttp2 ends the name and the value with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user_data)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const struct grpc_calls *calls = user_data;

    (void)name_size, (void)value_size, (void)flags;
    if (!call || strcmp((const char *)name, ":path") != 0)
        return 0;
    for (const struct grpc_method *method = calls->methods; method->path; method++)
        if (strcmp(method->path, (const char *)value) == 0)
            call->method = method;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *user_data)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);
    uint8_t *grown = NULL;

    (void)flags, (void)user_data;
    if (call && call->request.size + size <= REQUEST_MAX)
        grown = realloc(call->request.data, call->request.size + size);
    if (!grown)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    memcpy(grown + call->request.size, data, size);
    call->request = (struct grpc_bytes){ grown, call->request.size + size };
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user_data)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const bool is_of_request = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;

    if (call && is_of_request && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        return respond(user_data, call);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t error,
                           void *user_data)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);

    (void)error, (void)user_data;
    if (call)
        free_call(call);
    return 0;
}

int grpc_calls_open(struct grpc_calls *calls, const struct grpc_method *methods, void *context)
{
    const nghttp2_settings_entry limit = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, CALLS_MAX };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int r = -ENOMEM;

    *calls = (struct grpc_calls){ .methods = methods, .context = context };
    list_init(&calls->open);
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        /* Some kubelets send the socket's path as the host name, which HTTP does not allow. */
        nghttp2_option_set_no_http_messaging(option, true);
        if (nghttp2_session_server_new2(&calls->session, callbacks, calls, option) == 0 &&
            nghttp2_submit_settings(calls->session, NGHTTP2_FLAG_NONE, &limit, 1) == 0)
            r = 0;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return r;
}

void grpc_calls_close(struct grpc_calls *calls)
{
    nghttp2_session_del(calls->session);
    list_for_each_safe (call, &calls->open, struct grpc_call, in_connection)
        free_call(call);
}
