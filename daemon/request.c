#include "daemon/request.h"

#include "daemon/admin/adjust.h"
#include "daemon/admin/recorder.h"
#include "daemon/admin/reload.h"
#include "daemon/admin/restart.h"
#include "daemon/admin/status.h"
#include "daemon/connection/client_class.h"
#include "daemon/connection/context.h"
#include "daemon/connection/ledger_requests.h"
#include "daemon/hosted/buffer_sharing.h"
#include "daemon/hosted/dispatch.h"
#include "daemon/hosted/hosted_object.h"
#include "daemon/hosted/job.h"
#include "daemon/large_request.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/lease/lease_socket.h"
#include "daemon/lease/program_runner.h"
#include "daemon/lease/swap_requests.h"
#include "daemon/sched/job_sharing.h"
#include "daemon/state/process.h"
#include "daemon/usage/accounts.h"
#include "proto/envelope.h"

static int handle_hello(struct request *request)
{
    const Gpuarb__Hello *hello = request->message->hello;
    struct client *client = request->client;
    Gpuarb__Welcome welcome = GPUARB__WELCOME__INIT;
    int r;

    if (client->greeted)
        return fail(&request->why, -EPROTO, "Hello came twice");
    if (hello->version == 0)
        return fail(&request->why, -EPROTONOSUPPORT,
                    "there is no protocol version 0; gpuarbd speaks 1 to %d", PROTOCOL_VERSION);
    r = client_copy_name(client->name, hello->name, &request->why);
    if (r == 0)
        r = context_read_hello(client, hello, request->fd, &request->why);
    if (r == 0)
        r = exchange_join(client, &request->why);
    if (r < 0)
        return r;
    if (!*client->name)
        client_name_after_process(client);
    welcome.devices = status_describe_devices(client->daemon, &welcome.n_devices);
    if (!welcome.devices)
        return fail_no_memory(&request->why);
    client_read_terms(client, hello->terms);
    r = hello->run ? client_join_run(client, hello->run, &request->why) : 0;
    if (r < 0)
        return r;

    client->greeted = true;
    welcome.version = MIN(hello->version, PROTOCOL_VERSION);
    welcome.daemon_version = GPUARB_VERSION;
    welcome.tenant = client->tenant->name;
    welcome.now_ns = clock_now();
    client_send(client, REPLY(request->tag, WELCOME, .welcome = &welcome));
    return 0;
}

static int handle_attach_rings(struct request *request)
{
    struct client *client = request->client;
    struct ring_pair rings;
    int r;

    if (client->rings.memory)
        return fail(&request->why, -EEXIST, "this connection has its rings already");
    r = ring_pair_attach(&rings, request->fd, &request->why);
    if (r < 0)
        return r;
    /*
     * Only a polling client's rings are faulted in whole, so that idle clients cost little memory.
     */
    if (client->polled_queues)
        ring_pair_populate(&rings);
    else
        ring_pair_populate_heads(&rings);
    client_send_done(client, request->tag);
    client->rings = rings;
    return 0;
}

/* A kick only wakes the event loop, which has already happened. */
static int handle_kick(struct request *request)
{
    (void)request;
    return 0;
}

/* This is where a queue gets its kind of runner. A queue with a lease page comes as OpenPaged. */
static int handle_open_queue(struct request *request)
{
    if (request->message->open_queue->runner == GPUARB__RUNNER__RUNNER_WORKER)
        return hosted_queue_handle_open(request);
    return socket_lease_handle_open(request);
}

static int handle_report_slot(struct request *request)
{
    struct usage_meters *meters = request->client->daemon->meters;

    if (!meters->sampled_ns)
        meters->sampled_ns = clock_now(); /* starts the sampling of gated programs' memory */
    return ledger_handle_report_slot(request);
}

static request_handler *const handlers[] = {
    [GPUARB__REQUEST__BODY_HELLO] = handle_hello,
    [GPUARB__REQUEST__BODY_OPEN_QUEUE] = handle_open_queue,
    [GPUARB__REQUEST__BODY_ALLOCATE] = buffer_handle_allocate,
    [GPUARB__REQUEST__BODY_LOAD_MODULE] = module_handle_load,
    [GPUARB__REQUEST__BODY_PREPARE] = plan_handle_prepare,
    [GPUARB__REQUEST__BODY_RELEASE] = object_handle_release,
    [GPUARB__REQUEST__BODY_SUBMIT] = hosted_job_handle_submit,
    [GPUARB__REQUEST__BODY_START] = hosted_job_handle_start,
    [GPUARB__REQUEST__BODY_CANCEL] = job_handle_cancel,
    [GPUARB__REQUEST__BODY_EXPORT_BUFFER] = buffer_handle_export,
    [GPUARB__REQUEST__BODY_IMPORT_BUFFER] = buffer_handle_import,
    [GPUARB__REQUEST__BODY_EXPORT_JOB] = job_handle_export,
    [GPUARB__REQUEST__BODY_IMPORT_JOB] = job_handle_import,
    [GPUARB__REQUEST__BODY_TRIM] = buffer_handle_trim,
    [GPUARB__REQUEST__BODY_STATUS] = status_handle_request,
    [GPUARB__REQUEST__BODY_ATTACH_RINGS] = handle_attach_rings,
    [GPUARB__REQUEST__BODY_IN_MEMFD] = large_request_handle_memfd,
    [GPUARB__REQUEST__BODY_KICK] = handle_kick,
    [GPUARB__REQUEST__BODY_ADJUST] = adjust_handle_request,
    [GPUARB__REQUEST__BODY_OPEN_PAGED] = paged_lease_handle_open,
    [GPUARB__REQUEST__BODY_BEGIN_LEASE] = socket_lease_handle_begin,
    [GPUARB__REQUEST__BODY_END_LEASE] = socket_lease_handle_end,
    [GPUARB__REQUEST__BODY_RENEW] = socket_lease_handle_renew,
    [GPUARB__REQUEST__BODY_RELOAD] = reload_handle_request,
    [GPUARB__REQUEST__BODY_READ_RECORD] = reading_handle_request,
    [GPUARB__REQUEST__BODY_REPORT_CONTEXT] = program_runner_handle_report,
    [GPUARB__REQUEST__BODY_OPEN_LEDGER] = ledger_handle_open,
    [GPUARB__REQUEST__BODY_REPORT_SLOT] = handle_report_slot,
    [GPUARB__REQUEST__BODY_RESTART] = restart_handle_request,
    [GPUARB__REQUEST__BODY_READ_USAGE] = usage_handle_request,
    [GPUARB__REQUEST__BODY_REPORT_RESIDENCY] = swap_handle_report,
    [GPUARB__REQUEST__BODY_ASK_FOR_ROOM] = swap_handle_ask,
};

static bool takes_descriptor(const Gpuarb__Request *message)
{
    return message->body_case == GPUARB__REQUEST__BODY_LOAD_MODULE ||
           message->body_case == GPUARB__REQUEST__BODY_ATTACH_RINGS ||
           message->body_case == GPUARB__REQUEST__BODY_OPEN_PAGED ||
           message->body_case == GPUARB__REQUEST__BODY_IN_MEMFD ||
           (message->body_case == GPUARB__REQUEST__BODY_HELLO &&
            message->hello->with_pid_namespace) ||
           (message->body_case == GPUARB__REQUEST__BODY_ALLOCATE && message->allocate->host);
}

/* Such a request may name a leased job whose release is still unread in a lease page. */
static bool names_earlier_job(const Gpuarb__Request *message)
{
    switch (message->body_case) {
    case GPUARB__REQUEST__BODY_SUBMIT:
        return message->submit->job && message->submit->job->n_after;
    case GPUARB__REQUEST__BODY_START:
        return message->start->job && message->start->job->n_after;
    default:
        return message->body_case == GPUARB__REQUEST__BODY_CANCEL ||
               message->body_case == GPUARB__REQUEST__BODY_EXPORT_JOB;
    }
}

/* A newer client's Hello may have unknown fields. The Welcome tells it which version is spoken. */
int request_check_fields(struct request *request)
{
    const Gpuarb__Request *message = request->message;
    struct envelope envelope;

    if (message->body_case == GPUARB__REQUEST__BODY_HELLO &&
        message->hello->version > PROTOCOL_VERSION)
        return 0;
    return wire_refuse_unknown(envelope_of(&message->base, &envelope), &request->why);
}

int request_dispatch(struct request *request, size_t descriptors)
{
    const Gpuarb__Request *message = request->message;
    bool hello = message->body_case == GPUARB__REQUEST__BODY_HELLO;

    if (message->body_case == GPUARB__REQUEST__BODY__NOT_SET)
        return fail(&request->why, -EINVAL, "the request has no body");
    if (!hello && !request->client->greeted)
        return fail(&request->why, -EPROTO, "the first request must be Hello");
    if (descriptors != takes_descriptor(message))
        return fail(&request->why, -EBADF, "this request takes %s descriptor, and came with %zu",
                    takes_descriptor(message) ? "one" : "no", descriptors);
    if (message->body_case >= ARRAY_SIZE(handlers) || !handlers[message->body_case])
        return fail(&request->why, -ENOTSUP, "this gpuarbd does not take that request");
    if (names_earlier_job(message))
        pages_catch_up(request->client);
    return handlers[message->body_case](request);
}

const Gpuarb__Request *request_decode(struct arena *arena, const void *data, size_t size)
{
    return (const Gpuarb__Request *)wire_decode(&gpuarb__request__descriptor, arena, data, size);
}

void request_refuse(struct request *request, int error)
{
    if (!request->client->greeted || !request->message || !hosted_job_refuse(request, error))
        client_send_error(request->client, request->tag, error, &request->why);
}

void request_drop_sender(struct client *client, const struct arena *arena)
{
    if (arena->ran_out)
        client_drop(client, -ENOMEM, &(struct reason){ "gpuarbd is out of memory" });
    else
        client_drop(client, -EBADMSG, &(struct reason){ "a malformed packet is not a Request" });
}

void request_handle(struct client *client, const void *packet, size_t size, struct packet_fds *fds)
{
    size_t descriptors = fds ? fds->count : 0;
    bool lacks_fds = fds && process_fds_ran_out(fds);
    struct request request;
    int r;

    if (size > LARGE_PACKET_BYTES && !descriptors && !lacks_fds &&
        large_request_take_packet(client, packet, size))
        return;
    request = (struct request){
        .client = client,
        .message = request_decode(&client->daemon->arena, packet, size),
        .fd = descriptors ? fds->fds[0] : -1,
    };
    if (request.message) {
        request.tag = request.message->tag;
        r = lacks_fds ? fail(&request.why, -EMFILE, OUT_OF_DESCRIPTORS)
                      : request_check_fields(&request);
        if (r == 0)
            r = request_dispatch(&request, descriptors);
        if (r < 0)
            request_refuse(&request, r);
    } else {
        request_drop_sender(client, &client->daemon->arena);
    }
    if (descriptors)
        fds->fds[0] = request.fd;
    arena_reset(&client->daemon->arena);
}
