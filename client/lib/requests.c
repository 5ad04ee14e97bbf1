/* A request is a lease that goes ahead unmanaged when there is no daemon. */
#include <stdlib.h>

#include "base/clock.h"
#include "client/lib/api.h"
#include "client/lib/leases.h"
#include "client/lib/request_queue.h"
#include "proto/limits.h"

struct gpuarb_request {
    gpuarb_request_queue *queue;
    struct queue_connection *connection; /* NULL if the request never had a lease */
    gpuarb_job job;
    atomic_bool unmanaged, ended;
    _Atomic(int64_t) release_ns, start_ns, end_ns; /* for the receipt of an unmanaged request */
    char label[LABEL_MAX_BYTES + 1];
    struct reason warning;
};

/* Whether a request of this process has carried a warning since the last one that was managed. */
static atomic_bool warned;

static int run_unmanaged(gpuarb_request *request, const struct reason *why)
{
    if (!atomic_exchange(&warned, true))
        reason_set(&request->warning, "%s; requests run unmanaged until gpuarbd is back",
                   why->text);
    request->start_ns = clock_now();
    request->unmanaged = true;
    return 0;
}

/* Returns a library call's result, and copies the reason for an error. */
static int with_reason(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : r;
}

static bool is_broken(int r)
{
    return r == -EPIPE || r == -ESHUTDOWN;
}

/* Takes the result of waiting for a lease. -EAGAIN means that the daemon has long been stopped. */
static int settle(gpuarb_request *request, int r, const struct reason *why)
{
    if (is_broken(r) || r == -EAGAIN || r == -ENOTCONN)
        return run_unmanaged(request, why);
    if (r == 0) {
        request->start_ns = clock_now();
        if (warned)
            warned = false;
    }
    return r;
}

static int begin_lease(gpuarb_request *request, const struct gpuarb_lease_options *options,
                       int64_t timeout_ns, struct reason *why)
{
    struct queue_connection *connection;
    int r = request_queue_connection(request->queue, &connection, why);

    if (r < 0)
        return r;
    r = with_reason(gpuarb_lease_begin(connection->client, connection->queue, options, timeout_ns,
                                       &request->job),
                    why);
    if (is_broken(r))
        request_queue_lose(request->queue, connection, why);
    if (r == 0 || r == -EINPROGRESS)
        request->connection = connection;
    else
        queue_connection_unref(connection);
    return r;
}

static int begin(gpuarb_request_queue *queue, const struct gpuarb_lease_options *options,
                 int64_t timeout_ns, gpuarb_request **begun, struct reason *why)
{
    gpuarb_request *request = calloc(1, sizeof(*request));
    int r;

    if (!request)
        return fail_no_memory(why);
    request->queue = request_queue_ref(queue);
    request->release_ns = clock_now();
    if (options->label)
        api_copy_text(request->label, sizeof(request->label), options->label);
    r = begin_lease(request, options, timeout_ns, why);
    if (is_broken(r)) /* a new daemon may be there already */
        r = begin_lease(request, options, timeout_ns, why);
    r = settle(request, r, why);
    if (r == 0 || r == -EINPROGRESS)
        *begun = request;
    else
        gpuarb_request_free(request);
    return r;
}

int gpuarb_request_begin(gpuarb_request_queue *queue, const struct gpuarb_lease_options *options,
                         int64_t timeout_ns, gpuarb_request **request)
{
    DEFER_CANCELLATION();
    struct gpuarb_lease_options ours;
    struct reason why;
    int r = require(queue, &why);

    if (r == 0)
        r = require(request, &why);
    if (r == 0)
        r = api_struct_import(&ours, sizeof(ours), options, "gpuarb_lease_options", &why);
    if (r == 0)
        r = lease_options_check(&ours, clock_now(), &why);
    if (r == 0) {
        ours.size = sizeof(ours);
        r = begin(queue, &ours, timeout_ns, request, &why);
    }
    return api_return(r, &why, "gpuarb_request_begin(timeout_ns=%jd)", (intmax_t)timeout_ns);
}

int gpuarb_request_await(gpuarb_request *request, int64_t timeout_ns)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = require(request, &why);

    if (r == 0 && !request->unmanaged) {
        r = with_reason(gpuarb_lease_await(request->connection->client, request->job, timeout_ns),
                        &why);
        if (is_broken(r))
            request_queue_lose(request->queue, request->connection, &why);
        r = settle(request, r, &why);
    }
    return api_return(r, &why, "gpuarb_request_await(timeout_ns=%jd)", (intmax_t)timeout_ns);
}

const char *gpuarb_request_warning(const gpuarb_request *request)
{
    return request && request->warning.text[0] ? request->warning.text : NULL;
}

gpuarb_client *gpuarb_request_lease(const gpuarb_request *request, gpuarb_job *job)
{
    if (!request || !job || !request->connection || request->unmanaged)
        return NULL;
    *job = request->job;
    return request->connection->client;
}

/* A lease that failed while it waited is gone already, and a forked child has none of its own. */
static int end(gpuarb_request *request, struct reason *why)
{
    int r = 0;

    if (atomic_exchange(&request->ended, true))
        return 0;
    request->end_ns = clock_now();
    if (request->connection && !request->unmanaged)
        r = with_reason(gpuarb_lease_end(request->connection->client, request->job), why);
    return r == -ENOENT || r == -EPIPE ? 0 : r;
}

int gpuarb_request_end(gpuarb_request *request)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = require(request, &why);

    if (r == 0)
        r = end(request, &why);
    return api_return(r, &why, "gpuarb_request_end()");
}

static void export_unmanaged(const gpuarb_request *request, struct gpuarb_receipt *theirs)
{
    bool has_steps = theirs->size > offsetof(struct gpuarb_receipt, step_count);
    struct gpuarb_receipt ours = {
        .outcome = GPUARB_UNMANAGED,
        .release_ns = request->release_ns,
        .start_ns = request->start_ns,
        .end_ns = request->end_ns,
        .steps = has_steps ? theirs->steps : NULL,
        .max_steps = has_steps ? theirs->max_steps : 0,
    };

    api_copy_text(ours.label, sizeof(ours.label), request->label);
    api_struct_export(theirs, &ours, sizeof(ours));
}

static int wait_for(gpuarb_request *request, int64_t timeout_ns, struct gpuarb_receipt *receipt,
                    struct reason *why)
{
    int r;

    if (!request->ended)
        return fail(why, -EBUSY, "a request has no receipt until it has ended");
    if (!request->unmanaged) {
        r = with_reason(gpuarb_wait(request->connection->client, request->job, timeout_ns, receipt),
                        why);
        if (r != -EPIPE)
            return r;
        request_queue_lose(request->queue, request->connection, why);
    }
    if (receipt)
        export_unmanaged(request, receipt);
    return 0;
}

int gpuarb_request_wait(gpuarb_request *request, int64_t timeout_ns, struct gpuarb_receipt *receipt)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = require(request, &why);

    if (r == 0)
        r = api_struct_check(receipt, "gpuarb_receipt", &why);
    if (r == 0)
        r = wait_for(request, timeout_ns, receipt, &why);
    return api_return(r, &why, "gpuarb_request_wait(timeout_ns=%jd)", (intmax_t)timeout_ns);
}

void gpuarb_request_free(gpuarb_request *request)
{
    DEFER_CANCELLATION();
    struct reason unused;

    if (!request)
        return;
    end(request, &unused);
    if (request->connection)
        gpuarb_discard(request->connection->client, request->job);
    queue_connection_unref(request->connection);
    request_queue_unref(request->queue);
    free(request);
}
