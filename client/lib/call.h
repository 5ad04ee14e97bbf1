/* Requests, and the replies that their senders wait for. */
#pragma once

#include "client/lib/client.h"

/* A Request with one body: REQUEST(TRIM, trim, &message). */
#define REQUEST(kind, member, message)                                                             \
    ((Gpuarb__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&gpuarb__request__descriptor),             \
                        .body_case = GPUARB__REQUEST__BODY_##kind,                                 \
                        .member = (message) })

/* Lives on the caller's stack, from call_send() until call_finish(). */
struct client_call {
    struct list link;
    uint64_t tag;
    bool attaches_rings;
    bool takes_fd; /* fd gets the reply's descriptor, which the caller closes, or -1 */
    int fd;
    Gpuarb__Reply *reply;
    struct arena arena; /* holds the reply; the caller frees it after call_finish() */
};

/* With send_lock held: sends a request that gets no reply, waiting for room if it must. */
int call_send_one_way(gpuarb_client *client, const Gpuarb__Request *request, int fd,
                      struct reason *why);

/* With send_lock held. fd is -1 for none. After 0, call_finish() must follow. */
int call_send(gpuarb_client *client, struct client_call *call, Gpuarb__Request *request, int fd,
              struct reason *why);

/* Waits for the reply. The daemon's refusal becomes the result. */
int call_finish(gpuarb_client *client, struct client_call *call, Gpuarb__Reply__BodyCase expected,
                struct reason *why);

/* These call call_send() and then call_finish(). The caller must hold no lock. */
int call_for_reply(gpuarb_client *client, struct client_call *call, Gpuarb__Request *request,
                   int fd, Gpuarb__Reply__BodyCase expected, struct reason *why);
int call_for_handle(gpuarb_client *client, Gpuarb__Request *request, int fd, uint64_t *handle,
                    struct reason *why);
int call_for_done(gpuarb_client *client, Gpuarb__Request *request, struct reason *why);

/* Hands a reply to the call that waits for it. The leader calls this with the client's lock. */
void call_deliver(gpuarb_client *client, Gpuarb__Reply *reply);
