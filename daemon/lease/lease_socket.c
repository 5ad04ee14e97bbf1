#include "daemon/lease/lease_socket.h"

#include "daemon/lease/program_runner.h"
#include "daemon/sched/receipt.h"

struct socket_queue {
    struct lease_queue lease;
    struct job *waiting; /* the job whose BeginLease has not been answered, or NULL */
    uint64_t tag;
    int64_t give_up_ns;
};

static void send_grant(struct lease_queue *lease, struct job *job)
{
    struct socket_queue *socket = (struct socket_queue *)lease;

    if (job != socket->waiting || !lease_try_to_start(job))
        return;
    socket->waiting = NULL;
    client_send_done(lease->queue.object.client, socket->tag);
}

/* A lease that was never granted has no receipt. Its BeginLease gets an error instead. */
static void send_end(struct lease_queue *lease, struct job *job)
{
    struct socket_queue *socket = (struct socket_queue *)lease;
    struct reason why;
    int r;

    if (job != socket->waiting) {
        receipt_send(job, &(Gpuarb__Receipt)GPUARB__RECEIPT__INIT);
        return;
    }
    socket->waiting = NULL;
    r = job->error ? fail(&why, job->error, "no grant came in time")
                   : receipt_explain_outcome(job, &why);
    client_send_error(lease->queue.object.client, socket->tag, r, &why);
}

/* A client that is waiting for its grant need not send heartbeats. */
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

int socket_lease_handle_open(struct request *request)
{
    const Gpuarb__Contract *contract = request->message->open_queue;
    struct queue *queue;
    int r;

    if (contract->runner == GPUARB__RUNNER__RUNNER_GATE)
        return fail(&request->why, -EINVAL, "a gated queue needs a lease page");
    r = program_runner_open_queue(request, contract, &socket_link, sizeof(struct socket_queue),
                                  &queue);
    if (r == 0)
        object_settle(&queue->object, 0, NULL);
    return r;
}

/* A request can name any queue of its client. Returns NULL unless that was opened for leases. */
static const struct lease_link *link_of(struct queue *queue)
{
    return queue->terms.runner == GPUARB__RUNNER__RUNNER_WORKER ? NULL : lease_of(queue)->link;
}

int socket_lease_handle_begin(struct request *request)
{
    const Gpuarb__BeginLease *message = request->message->begin_lease;
    const Gpuarb__Job *terms = message->job;
    struct reason *why = &request->why;
    struct socket_queue *socket;
    struct queue *queue;
    struct job *job;
    int r = queue_find(request, message->queue, &queue);

    if (r != 0)
        return r;
    if (link_of(queue) != &socket_link)
        return fail(why, -EINVAL, "queue \"%s\" takes no BeginLease: %s", queue->name,
                    link_of(queue) ? "it has a page" : "its runner is a worker");
    socket = (struct socket_queue *)queue;
    if (terms && (terms->n_after || terms->step_times || terms->cus || terms->cu_mask))
        return fail(why, -ENOTSUP, "a lease takes neither after, step_times nor CUs");
    if (socket->waiting || !list_empty(&queue->scheduled.jobs))
        return fail(why, -EBUSY, "the last lease of queue \"%s\" has not ended", queue->name);
    r = term_check(&contract_terms[TERM_TIMEOUT], message->timeout_ns, why);
    if (r == 0)
        r = lease_release(&socket->lease, terms, false, &job, why);
    if (r != 0)
        return r;
    socket->waiting = job;
    socket->tag = request->tag;
    socket->give_up_ns = message->timeout_ns ? time_after(clock_now(), message->timeout_ns) : NEVER;
    lease_poll_by(&socket->lease, socket->give_up_ns);
    return 0;
}

/* The daemon may have ended the job already. That is no error here; the receipt says why. */
int socket_lease_handle_end(struct request *request)
{
    const Gpuarb__EndLease *message = request->message->end_lease;
    struct job *job = map_get(&request->client->jobs, message->job);

    if (message->job == 0 || message->job > request->client->highest_job)
        return fail(&request->why, -ENOENT, "job %ju was never begun", (uintmax_t)message->job);
    if (job && link_of(job->queue) != &socket_link)
        return fail(&request->why, -EINVAL, "job %ju did not come from BeginLease",
                    (uintmax_t)message->job);
    if (job)
        lease_give_back(job, (struct span){ message->start_ns, message->end_ns });
    client_send_done(request->client, request->tag);
    return 0;
}

/* Renew has no reply, and can arrive after its queue has closed, so it is never refused. */
int socket_lease_handle_renew(struct request *request)
{
    struct queue *queue;

    if (queue_find(request, request->message->renew->queue, &queue) != 0 || !link_of(queue))
        return 0;
    lease_heard(lease_of(queue), clock_now());
    if (link_of(queue)->renewed)
        link_of(queue)->renewed(lease_of(queue));
    return 0;
}
