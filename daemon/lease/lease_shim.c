#include "daemon/lease/shim.h"

#include <stdio.h>

#include "daemon/lease/program_runner.h"

struct shim_queue {
    struct lease_queue lease;
    const struct shim *shim;
    struct shim_state state;
    struct job *job; /* the lease for the tickets in state; NULL once the lease has ended */
    bool answered;
    int answer;
};

static void answer(struct shim_queue *queue, int result)
{
    queue->answered = true;
    queue->answer = result;
    shim_answer(queue->shim, queue->state.tickets, result);
}

static void send_grant(struct lease_queue *lease, struct job *job)
{
    struct shim_queue *queue = (struct shim_queue *)lease;

    if (job == queue->job && !queue->answered && lease_try_to_start(job))
        answer(queue, 0);
}

/* If a lease is cancelled or times out, its process keeps the lock but no longer blocks others. */
static void send_end(struct lease_queue *lease, struct job *job)
{
    struct shim_queue *queue = (struct shim_queue *)lease;

    if (job != queue->job)
        return;
    queue->job = NULL;
    if (!queue->answered)
        answer(queue, -ECANCELED);
}

static int64_t poll_process(struct lease_queue *lease, bool last_chance, int64_t now)
{
    const struct shim_queue *queue = (struct shim_queue *)lease;

    (void)last_chance;
    if (!queue->answered || shim_is_running(queue->shim, queue->state.id))
        lease_heard(lease, now);
    return NEVER;
}

static const struct lease_link shim_link = {
    .send_grant = send_grant,
    .send_end = send_end,
    .poll = poll_process,
};

int shim_lease_open(const struct shim *shim, struct client *client, unsigned place,
                    uint64_t *handle, struct reason *why)
{
    struct request request = { .client = client, .fd = -1 };
    Gpuarb__Contract contract = GPUARB__CONTRACT__INIT;
    struct lock_target where = shim->places[place];
    char name[NAME_MAX_BYTES + 1];
    struct queue *queue;
    Gpuarb__CuMask mask;
    uint64_t id;
    int r;

    snprintf(name, sizeof(name), "%.32s-lock%u", client->name, place);
    contract.name = name;
    contract.device = where.device;
    contract.runner = GPUARB__RUNNER__RUNNER_LEASE;
    contract.confined = cu_set_count(&where.cus) > 0;
    contract.cu_mask = contract.confined ? cu_set_to_message(&where.cus, &mask) : NULL;
    r = program_runner_open_queue(&request, &contract, &shim_link, sizeof(struct shim_queue),
                                  &queue);
    *why = request.why;
    if (r != 0)
        return r;
    ((struct shim_queue *)queue)->shim = shim;
    queue->scheduled.takes_turns = true;
    id = queue->object.id;
    object_settle(&queue->object, 0, NULL);
    if (!map_get(&client->objects, id))
        return fail_no_memory(why);
    *handle = id;
    return 0;
}

static int begin(struct shim_queue *queue, struct reason *why)
{
    Gpuarb__Job terms = GPUARB__JOB__INIT;
    struct job *job;
    int r;

    terms.number = queue->lease.queue.object.client->highest_job + 1;
    terms.release_ns = clock_now();
    if (queue->state.deadline_ns)
        terms.deadline_ns = CLAMP(queue->state.deadline_ns - terms.release_ns, 1, DEADLINE_MAX_NS);
    r = lease_release(&queue->lease, &terms, false, &job, why);
    if (r == 0)
        queue->job = job;
    if (r != -ESHUTDOWN)
        return r;
    answer(queue, 0); /* the daemon is stopping, and without a daemon all locks are free */
    return 0;
}

static void end(struct shim_queue *queue)
{
    struct job *job = queue->job;

    queue->job = NULL;
    queue->answered = false;
    if (job)
        lease_give_back(job, (struct span){ 0 });
}

int shim_lease_follow(struct client *client, uint64_t handle, const struct shim_state *state,
                      struct reason *why)
{
    struct shim_queue *queue = map_get(&client->objects, handle);
    bool wanted = false, kept = false;

    for (unsigned lock = 0; lock < SHIM_LOCKS; lock++) {
        wanted |= state->tickets[lock] != 0;
        kept |= state->tickets[lock] && state->tickets[lock] == queue->state.tickets[lock];
    }
    /* A waiter whose deadline has changed is queued again as a new job. */
    if (!kept || (!queue->answered && state->deadline_ns != queue->state.deadline_ns))
        end(queue);
    queue->state = *state;
    if (queue->answered)
        answer(queue, queue->answer);
    return wanted && !queue->job && !queue->answered ? begin(queue, why) : 0;
}
