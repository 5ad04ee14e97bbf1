/*
 * The order of a queue's ready jobs.
 *
 * A job ranks at least as high as every job that waits for it, whether through `after` or behind
 * it in an in-order queue. Ties go by id, so a job always sorts ahead of those that wait for it.
 */
#include "core/arbiter/internal.h"

bool ranking_outranks(const struct arbiter_job *a, const struct arbiter_job *b)
{
    int order = rank_compare(a->rank, b->rank);

    return order ? order < 0 : a->id < b->id;
}

static bool job_outranks(const struct heap_node *a, const struct heap_node *b)
{
    return ranking_outranks(container_of(a, struct arbiter_job, in_ready),
                            container_of(b, struct arbiter_job, in_ready));
}

static bool dependant_outranks(const struct heap_node *a, const struct heap_node *b)
{
    return ranking_outranks(container_of(a, struct arbiter_edge, in_dependants)->dependant,
                            container_of(b, struct arbiter_edge, in_dependants)->dependant);
}

void ranking_init_queue(struct arbiter_queue *queue)
{
    queue->ready.before = job_outranks;
}

static struct arbiter_job *neighbour(const struct arbiter_job *job, struct list *link)
{
    if (job->queue->contract.out_of_order)
        return NULL;
    return list_at(&job->queue->jobs, link, struct arbiter_job, in_queue);
}

struct arbiter_job *ranking_previous_job(struct arbiter_job *job)
{
    return neighbour(job, job->in_queue.prev);
}

struct arbiter_job *ranking_next_job(struct arbiter_job *job)
{
    return neighbour(job, job->in_queue.next);
}

static struct rank better(struct rank a, struct rank b)
{
    return rank_compare(a, b) <= 0 ? a : b;
}

static struct rank ask_policy(const struct arbiter_queue *queue, int32_t priority,
                              int64_t deadline_ns)
{
    const struct policy_job job = { &queue->contract, priority, deadline_ns };
    struct rank rank = queue->arbiter->settings.policy->rank(&job);

    INVARIANT(rank.priority >= PRIORITY_MIN && rank.priority <= PRIORITY_MAX);
    return rank;
}

struct rank ranking_of_job(const struct arbiter_job *job)
{
    int32_t priority = job->has_priority ? job->priority : job->queue->contract.priority;

    return ask_policy(job->queue, priority, MAX(job->deadline_ns, job->postponed_ns));
}

/* The priority cannot depend on when the deadline is, so a job released at instant 0 will do. */
int32_t ranking_base_priority(const struct arbiter_queue *queue)
{
    int64_t deadline_ns = queue->contract.deadline_ns ? queue->contract.deadline_ns : NEVER;

    return ask_policy(queue, queue->contract.priority, deadline_ns).priority;
}

static struct rank inherited_rank(struct arbiter_job *job)
{
    const struct arbiter_job *behind = ranking_next_job(job);
    const struct arbiter_edge *best =
        heap_first(&job->dependants, struct arbiter_edge, in_dependants);
    struct rank rank = behind ? better(job->base_rank, behind->rank) : job->base_rank;

    return best ? better(rank, best->dependant->rank) : rank;
}

static void join_prerequisites(struct arbiter_job *job)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i].prerequisite)
            heap_push(&job->after[i].prerequisite->dependants, &job->after[i].in_dependants);
}

static void leave_prerequisites(struct arbiter_job *job)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i].prerequisite)
            heap_remove(&job->after[i].prerequisite->dependants, &job->after[i].in_dependants);
}

/*
 * A job that waits for this job has brought or withdrawn the rank `lent`. Marks this job stale if
 * that can change its rank, which is seldom.
 */
static void mark_if_affected(struct list *stale, struct arbiter_job *job, struct rank lent)
{
    if (job && !job->outcome && rank_compare(lent, job->rank) <= 0 &&
        rank_compare(lent, job->base_rank) < 0)
        list_move_to_end(stale, &job->in_stale);
}

static void mark_those_awaited(struct list *stale, struct arbiter_job *job, struct rank lent)
{
    mark_if_affected(stale, ranking_previous_job(job), lent);
    for (size_t i = 0; i < job->after_count; i++)
        mark_if_affected(stale, job->after[i].prerequisite, lent);
}

static void refresh_ranks(struct list *stale)
{
    struct arbiter_job *job;

    while ((job = list_pop(stale, struct arbiter_job, in_stale))) {
        struct rank rank = inherited_rank(job);
        bool ready = heap_holds(&job->queue->ready, &job->in_ready);

        if (rank_compare(rank, job->rank) == 0)
            continue;
        mark_those_awaited(stale, job, better(rank, job->rank));
        arbiter_note_change(job->queue);
        heap_remove(&job->queue->ready, &job->in_ready);
        leave_prerequisites(job);
        job->rank = rank;
        join_prerequisites(job);
        if (ready)
            heap_push(&job->queue->ready, &job->in_ready);
    }
}

/* Jobs are ranked from last to first, so that each inherits from jobs whose ranks are final. */
void ranking_update_queue(struct arbiter_queue *queue)
{
    struct list stale;

    list_init(&stale);
    list_for_each (job, &queue->jobs, struct arbiter_job, in_queue) {
        job->base_rank = ranking_of_job(job);
        list_insert_before(stale.next, &job->in_stale);
    }
    refresh_ranks(&stale);
}

void arbiter_postpone(struct arbiter_job *job, int64_t due_ns)
{
    struct list stale;

    job->postponed_ns = due_ns;
    job->base_rank = ranking_of_job(job);
    admission_raise_max_priority(job->queue, job->base_rank.priority);
    list_init(&stale);
    list_append(&stale, &job->in_stale);
    refresh_ranks(&stale);
}

void arbiter_renew_deadline(struct arbiter_job *job, int64_t deadline_ns)
{
    heap_remove(&job->queue->arbiter->expiring, &job->in_expiring);
    job->deadline_ns = deadline_ns;
    arbiter_postpone(job, 0);
}

void ranking_add_job(struct arbiter_job *job)
{
    struct list stale;

    job->rank = job->base_rank;
    job->dependants.before = dependant_outranks;
    list_append(&job->queue->jobs, &job->in_queue);
    for (size_t i = 0; i < job->after_count; i++)
        job->after[i].dependant = job;
    join_prerequisites(job);
    list_init(&stale);
    mark_those_awaited(&stale, job, job->rank);
    refresh_ranks(&stale);
}

void ranking_remove_job(struct arbiter_job *job)
{
    struct list stale;

    list_init(&stale);
    mark_those_awaited(&stale, job, job->rank);
    list_remove(&job->in_queue);
    leave_prerequisites(job);
    refresh_ranks(&stale);
}
