/*
 * The order of a queue's ready jobs.
 *
 * A job ranks at least as high as every job that waits for it, whether through `after` or behind
 * it in an in-order queue. Ties go by id, so a job always sorts ahead of those that wait for it.
 *
 * Passing a rank along a whole in-order queue would cost each release time in proportion to the
 * queue's length. So the jobs far back in such a queue form its backlog. A job there inherits
 * nothing from the jobs behind it, and lends its rank straight to the last job ahead of the
 * backlog. A job that has a prerequisite in another queue must pass its whole rank on to that
 * prerequisite, so it leaves the backlog, together with the jobs ahead of it.
 */
#include "core/arbiter/batch.h"
#include "core/arbiter/internal.h"

enum {
    AHEAD_OF_BACKLOG = 96, /* the backlog begins behind at least this many jobs */
    BATCH_WORK_LIMIT = 128,
};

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

/* This is the order of rank too, and it holds even while work on ranks is deferred. */
static bool job_is_older(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct arbiter_job, in_ready)->id <
           container_of(b, struct arbiter_job, in_ready)->id;
}

static bool outranks_in_backlog(const struct heap_node *a, const struct heap_node *b)
{
    return ranking_outranks(container_of(a, struct arbiter_job, in_backlog),
                            container_of(b, struct arbiter_job, in_backlog));
}

/* An edge within an in-order queue lends nothing that the queue's order does not lend already. */
static bool lends_rank(const struct arbiter_edge *edge)
{
    const struct arbiter_queue *queue = edge->dependant->queue;

    return edge->prerequisite &&
           (edge->prerequisite->queue != queue || queue->contract.out_of_order);
}

static bool dependant_outranks(const struct heap_node *a, const struct heap_node *b)
{
    const struct arbiter_edge *x = container_of(a, struct arbiter_edge, in_dependants);
    const struct arbiter_edge *y = container_of(b, struct arbiter_edge, in_dependants);

    if (lends_rank(x) != lends_rank(y))
        return lends_rank(x);
    return lends_rank(x) ? ranking_outranks(x->dependant, y->dependant)
                         : x->dependant->id < y->dependant->id;
}

void ranking_init_queue(struct arbiter_queue *queue)
{
    queue->ready.before = queue->contract.out_of_order ? job_outranks : job_is_older;
    queue->backlog.by_rank.before = outranks_in_backlog;
}

static struct arbiter_job *neighbour(const struct arbiter_job *job, struct list *link)
{
    if (job->queue->contract.out_of_order)
        return NULL;
    return list_at(&job->queue->jobs, link, struct arbiter_job, in_queue);
}

static bool is_in_backlog(const struct arbiter_job *job)
{
    return heap_holds(&job->queue->backlog.by_rank, &job->in_backlog);
}

/* The job that inherits this job's rank through the order of their queue, or NULL. */
static struct arbiter_job *heir_in_queue(const struct arbiter_job *job)
{
    return neighbour(job, (is_in_backlog(job) ? job->queue->backlog.first : job)->in_queue.prev);
}

/* The job whose rank this job inherits through the order of their queue, or NULL. */
static const struct arbiter_job *lender_in_queue(const struct arbiter_job *job)
{
    const struct backlog *backlog = &job->queue->backlog;
    const struct arbiter_job *behind = neighbour(job, job->in_queue.next);

    if (is_in_backlog(job))
        return NULL;
    return behind == backlog->first ? heap_first(&backlog->by_rank, struct arbiter_job, in_backlog)
                                    : behind;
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
    if (has_own_priorities(queue)) {
        rank.in_tenant = rank.priority - queue->tenant->standing.priority;
        rank.priority = queue->tenant->standing.priority;
    }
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
    const struct arbiter_job *behind = lender_in_queue(job);
    const struct arbiter_edge *best =
        heap_first(&job->dependants, struct arbiter_edge, in_dependants);
    struct rank rank = behind ? better(job->base_rank, behind->rank) : job->base_rank;

    return best && lends_rank(best) ? better(rank, best->dependant->rank) : rank;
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
    mark_if_affected(stale, heir_in_queue(job), lent);
    for (size_t i = 0; job->lends_by_edges && i < job->after_count; i++)
        if (lends_rank(&job->after[i]))
            mark_if_affected(stale, job->after[i].prerequisite, lent);
}

/* Returns the work that this took. */
static size_t refresh_rank(struct list *stale, struct arbiter_job *job)
{
    struct arbiter_queue *queue = job->queue;
    struct rank rank = inherited_rank(job);
    struct heap *heap = is_in_backlog(job) ? &queue->backlog.by_rank : &queue->ready;
    struct heap_node *node = is_in_backlog(job) ? &job->in_backlog : &job->in_ready;
    bool listed = heap_holds(heap, node);

    if (rank_compare(rank, job->rank) == 0)
        return 1;
    mark_those_awaited(stale, job, better(rank, job->rank));
    arbiter_note_change(queue);
    heap_remove(heap, node);
    if (job->lends_by_edges)
        leave_prerequisites(job);
    job->rank = rank;
    if (job->lends_by_edges)
        join_prerequisites(job);
    if (listed)
        heap_push(heap, node);
    return 1 + (job->lends_by_edges ? 2 * job->after_count : 0);
}

/* The jobs that the allowance does not reach are left to their queues, as deferred work. */
static void refresh_ranks(struct arbiter *arbiter, struct list *stale)
{
    uint64_t until = work_allowance(arbiter);
    struct arbiter_job *job;

    while ((job = list_pop(stale, struct arbiter_job, in_stale))) {
        if (arbiter->work_done < until) {
            arbiter->work_done += refresh_rank(stale, job);
        } else {
            list_append(&job->queue->stale, &job->in_stale);
            deferred_note_work(job->queue);
        }
    }
}

static void refresh_from(struct arbiter_job *job)
{
    struct list stale;

    list_init(&stale);
    list_move_to_end(&stale, &job->in_stale);
    refresh_ranks(job->queue->arbiter, &stale);
}

static void leave_backlog(struct arbiter_job *job)
{
    struct backlog *backlog = &job->queue->backlog;

    heap_remove(&backlog->by_rank, &job->in_backlog);
    if (backlog->first == job)
        backlog->first = neighbour(job, job->in_queue.next);
    backlog->ahead++;
}

/* Takes the first job out of the backlog, if it must leave. Returns that job, or NULL. */
static struct arbiter_job *shorten_backlog(struct backlog *backlog)
{
    struct arbiter_job *job = backlog->first;

    if (!job || (backlog->ahead >= AHEAD_OF_BACKLOG && job->id > backlog->leaves_through_id))
        return NULL;
    leave_backlog(job);
    return job;
}

bool ranking_take_step(struct arbiter_queue *queue)
{
    struct arbiter_job *job = list_first(&queue->stale, struct arbiter_job, in_stale);

    if (!job)
        job = shorten_backlog(&queue->backlog);
    if (job)
        refresh_from(job);
    return job;
}

void arbiter_begin_batch(struct arbiter *arbiter)
{
    INVARIANT(!arbiter->settings.work_limit);
    arbiter->settings.work_limit = BATCH_WORK_LIMIT;
    arbiter->round_until = 0;
}

/* The newest rank goes first, because it refreshes the stale jobs that it passes on its way. */
void arbiter_end_batch(struct arbiter *arbiter)
{
    struct arbiter_queue *queue;
    struct arbiter_job *job;

    arbiter->settings.work_limit = 0;
    arbiter->round_until = UINT64_MAX;
    while ((queue = list_last(&arbiter->unsettled, struct arbiter_queue, in_unsettled))) {
        list_remove(&queue->in_unsettled);
        while ((job = list_last(&queue->stale, struct arbiter_job, in_stale)))
            refresh_from(job);
        deferred_start_work(queue);
    }
}

/* A sweep calls this from first to last. Each job is then refreshed after the jobs behind it. */
void ranking_apply_terms(struct arbiter_job *job)
{
    job->base_rank = ranking_of_job(job);
    admission_raise_max_priority(job->queue, job->base_rank.priority);
    list_remove(&job->in_stale);
    list_insert_before(job->queue->stale.next, &job->in_stale);
}

void arbiter_postpone(struct arbiter_job *job, int64_t due_ns)
{
    job->postponed_ns = due_ns;
    job->base_rank = ranking_of_job(job);
    admission_raise_max_priority(job->queue, job->base_rank.priority);
    refresh_from(job);
}

void arbiter_renew_deadline(struct arbiter_job *job, int64_t deadline_ns)
{
    heap_remove(&job->queue->arbiter->expiring, &job->in_expiring);
    job->deadline_ns = deadline_ns;
    arbiter_postpone(job, 0);
}

static void join_queue(struct arbiter_job *job)
{
    struct arbiter_queue *queue = job->queue;
    struct backlog *backlog = &queue->backlog;

    list_append(&queue->jobs, &job->in_queue);
    if (queue->contract.out_of_order || (!backlog->first && backlog->ahead < AHEAD_OF_BACKLOG)) {
        backlog->ahead++;
        return;
    }
    heap_push(&backlog->by_rank, &job->in_backlog);
    if (!backlog->first)
        backlog->first = job;
    if (job->lends_by_edges)
        backlog->leaves_through_id = job->id;
}

void ranking_add_job(struct arbiter_job *job)
{
    struct arbiter_queue *queue = job->queue;
    struct list stale;

    job->rank = job->base_rank;
    job->dependants.before = dependant_outranks;
    for (size_t i = 0; i < job->after_count; i++) {
        job->after[i].dependant = job;
        job->lends_by_edges |= lends_rank(&job->after[i]);
    }
    join_queue(job);
    join_prerequisites(job);
    list_init(&stale);
    mark_those_awaited(&stale, job, job->rank);
    refresh_ranks(queue->arbiter, &stale);
    if (job->lends_by_edges && is_in_backlog(job))
        deferred_start_work(queue);
}

void ranking_remove_job(struct arbiter_job *job)
{
    struct backlog *backlog = &job->queue->backlog;
    struct arbiter_job *promoted;
    struct list stale;

    list_init(&stale);
    list_remove(&job->in_stale);
    mark_those_awaited(&stale, job, job->rank);
    if (is_in_backlog(job))
        leave_backlog(job);
    backlog->ahead--;
    list_remove(&job->in_queue);
    leave_prerequisites(job);
    promoted = shorten_backlog(backlog);
    if (promoted) {
        list_remove(&promoted->in_stale);
        list_insert_before(stale.next, &promoted->in_stale);
    }
    refresh_ranks(job->queue->arbiter, &stale);
}
