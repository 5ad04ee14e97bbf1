#include "daemon/lease/lease_socket.h"

#include "core/pacing/pacer.h"
#include "daemon/lease/lease.h"
#include "daemon/lease/lease_paged.h"
#include "daemon/sched/receipt.h"

struct socket_queue {
    struct lease_queue lease;
    struct job *waiting; /* its BeginLease is not yet answered */
    uint64_t tag;
    int64_t give_up_ns;
    int64_t unit_ns; /* how long a lease takes */
};

static void send_grant(struct lease_queue *lease, struct job *job)
{
    struct socket_queue *socket = (struct socket_queue *)lease;

    if (job != socket->waiting || !lease_try_to_start(job, socket->unit_ns))
        return;
    socket->waiting = NULL;
    client_send_done(lease->queue->object.client, socket->tag);
}

/* One that was never granted ends in an error, and has no receipt. */
static void send_end(struct lease_queue *lease, struct job *job)
{
    struct socket_queue *socket = (struct socket_queue *)lease;
    struct reason why;
    int r;

    if (job != socket->waiting) {
        socket->unit_ns = pacer_unit_cost(socket->unit_ns, job->span.end_ns - job->span.start_ns);
        return;
    }
    socket->waiting = NULL;
    job->unreceipted = true;
    r = job->error ? fail(&why, job->error, "no grant came in time")
                   : receipt_explain_outcome(job, &why);
    client_send_error(lease->queue->object.client, socket->tag, r, &why);
}

/* While it waits, the client has nothing to prove. */
static int64_t poll_socket(struct lease_queue *lease, bool last_chance, int64_t now)
{
    struct socket_queue *socket = (struct socket_queue *)lease;

    (void)last_chance;
    if (!socket->waiting || socket->waiting->scheduled.outcome)
        return NEVER;
    lease_heard(lease, now);
    if (now < socket->give_up_ns)
        return socket->give_up_ns;
    socket->waiting->error = -ETIMEDOUT;
    arbiter_finish(&socket->waiting->scheduled, OUTCOME_CANCELLED);
    return NEVER;
}

static const struct lease_link socket_link = {
    .send_grant = send_grant,
    .send_end = send_end,
    .poll = poll_socket,
};

int socket_lease_attach(struct queue *queue, struct reason *why)
{
    return lease_queue_new(queue, &socket_link, sizeof(struct socket_queue)) ? 0
                                                                             : fail_no_memory(why);
}

static int check_begin(const struct queue *queue, const Gpuarb__BeginLease *begin,
                       struct reason *why)
{
    const struct socket_queue *socket = (const struct socket_queue *)queue->lease;
    const Gpuarb__Job *terms = begin->job;

    if (!queue->lease || queue->lease->link != &socket_link)
        return fail(why, -EINVAL, "queue \"%s\" takes no BeginLease: %s", queue->name,
                    queue->lease ? "it has a page" : "its runner is a worker");
    if (terms && (terms->n_after || terms->step_times || terms->cus || terms->cu_mask))
        return fail(why, -ENOTSUP, "a lease takes neither after, step_times nor CUs");
    if (socket->waiting || !list_empty(&queue->scheduled.jobs))
        return fail(why, -EBUSY, "the last lease of queue \"%s\" has not ended", queue->name);
    return term_check(&contract_terms[TERM_TIMEOUT], begin->timeout_ns, why);
}

int socket_lease_handle_begin(struct request *request)
{
    const Gpuarb__BeginLease *begin = request->message->begin_lease;
    struct socket_queue *socket;
    struct queue *queue;
    struct job *job;
    int r = queue_find_any(request, begin->queue, &queue);

    if (r == 0)
        r = check_begin(queue, begin, &request->why);
    if (r == 0)
        r = lease_release(queue->lease, begin->job, false, &job, &request->why);
    if (r != 0)
        return r;
    socket = (struct socket_queue *)queue->lease;
    socket->waiting = job;
    socket->tag = request->tag;
    socket->give_up_ns = begin->timeout_ns ? time_after(clock_now(), begin->timeout_ns) : NEVER;
    lease_poll_by(queue->lease, socket->give_up_ns);
    return 0;
}

/* The daemon may have ended it already, and then its receipt says why. */
int socket_lease_handle_end(struct request *request)
{
    const Gpuarb__EndLease *end = request->message->end_lease;
    struct job *job = map_get(&request->client->jobs, end->job);

    if (end->job == 0 || end->job > request->client->highest_job)
        return fail(&request->why, -ENOENT, "job %ju was never begun", (uintmax_t)end->job);
    if (job && (!job->queue->lease || job->queue->lease->link != &socket_link))
        return fail(&request->why, -EINVAL, "job %ju did not come from BeginLease",
                    (uintmax_t)end->job);
    if (job && !job->scheduled.outcome)
        lease_ended(job, job->scheduled.started ? OUTCOME_OK : OUTCOME_CANCELLED,
                    (struct span){ end->start_ns, end->end_ns });
    client_send_done(request->client, request->tag);
    return 0;
}

/* It has no reply, and may cross the queue's closing. */
int lease_handle_renew(struct request *request)
{
    struct queue *queue;

    if (queue_find_any(request, request->message->renew->queue, &queue) != 0 || !queue->lease)
        return 0;
    lease_heard(queue->lease, clock_now());
    if (queue->lease->link != &socket_link)
        paged_lease_kicked(queue->lease);
    return 0;
}
