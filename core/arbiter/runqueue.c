/*
 * The run queue orders the contending queues. Reservations with budget left come first, by
 * deadline. Then come the priorities, highest first. Within one priority, the queues that the
 * policy orders across tenants come first, and then the tenants by weight. Within a tenant's share,
 * queues go by their best job's deadline, and then by weight. There the queues of a group count as
 * one, with the group's weight, and take turns within the group's share by their own weights.
 *
 * A decision dequeues and enqueues freely, without touching virtual times. Only between decisions
 * does a queue that has run out of work sleep in its share, or a queue with new work wake.
 */
#include <assert.h>

#include "core/arbiter/internal.h"

static_assert(PRIORITY_COUNT <= 64 * ARRAY_SIZE(((struct arbiter *)0)->occupied), "a bit for each");

static struct arbiter_queue *queue_at(const struct heap_node *node)
{
    return node ? container_of(node, struct arbiter_queue, member.node) : NULL;
}

static bool due_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct arbiter_queue *x = queue_at(a), *y = queue_at(b);
    int64_t x_due_ns = best_job(x)->rank.deadline_ns, y_due_ns = best_job(y)->rank.deadline_ns;

    return x_due_ns != y_due_ns ? x_due_ns < y_due_ns : x->member.tie < y->member.tie;
}

static bool turn_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct arbiter_queue *x = queue_at(a), *y = queue_at(b);

    if (x->turn.due_ns != y->turn.due_ns)
        return x->turn.due_ns < y->turn.due_ns;
    if (x->turn.priority != y->turn.priority)
        return x->turn.priority > y->turn.priority;
    if (x->turn.served_ns != y->turn.served_ns)
        return x->turn.served_ns < y->turn.served_ns;
    return x->member.tie < y->member.tie;
}

static bool ranks_before(const struct heap_node *a, const struct heap_node *b)
{
    return ranking_outranks(best_job(queue_at(a)), best_job(queue_at(b)));
}

void runqueue_init(struct arbiter *arbiter)
{
    arbiter->across_tenants.before = ranks_before;
    arbiter->reserved.before = turn_before;
    for (int i = 0; i < PRIORITY_COUNT; i++)
        fair_init(&arbiter->tenants_at[i]);
}

void arbiter_init_tenant(struct arbiter_tenant *tenant)
{
    list_init(&tenant->queues);
}

/* A group that opens again keeps the virtual times that it has within its tenant's shares. */
void runqueue_init_group(struct arbiter_group *group)
{
    for (int i = 0; i < PRIORITY_COUNT; i++) {
        fair_init(&group->shares[i].by_weight);
        group->shares[i].member.inner = &group->shares[i].by_weight;
    }
}

void arbiter_save_usage(const struct arbiter_tenant *tenant, struct saved_usage *saved_usage)
{
    saved_usage->debt = tenant->debt;
    for (int i = 0; i < PRIORITY_COUNT; i++)
        saved_usage->virtual_ns[i] = tenant->shares[i].member.virtual_ns;
}

void arbiter_restore_usage(struct arbiter_tenant *tenant, const struct saved_usage *saved_usage)
{
    tenant->debt = saved_usage->debt;
    for (int i = 0; i < PRIORITY_COUNT; i++)
        tenant->shares[i].member.virtual_ns = saved_usage->virtual_ns[i];
}

static struct arbiter_queue *first_in(const struct share *share)
{
    struct fair_member *first;

    if (share->by_deadline.root)
        return queue_at(share->by_deadline.root);
    first = fair_first(&share->by_weight);
    return first ? queue_at(&first->node) : NULL;
}

struct arbiter_queue *runqueue_first(const struct arbiter *arbiter)
{
    struct arbiter_queue *ordered = queue_at(arbiter->across_tenants.root);

    if (arbiter->reserved.root)
        return queue_at(arbiter->reserved.root);
    for (int word = ARRAY_SIZE(arbiter->occupied) - 1; word >= 0; word--) {
        if (arbiter->occupied[word]) {
            int highest = 64 * word + 63 - __builtin_clzll(arbiter->occupied[word]);

            if (ordered && best_job(ordered)->rank.priority >= highest + PRIORITY_MIN)
                break;
            return first_in(
                container_of(arbiter->tenants_at[highest].heap.root, struct share, member.node));
        }
    }
    return ordered;
}

static size_t index_of(const struct arbiter_queue *queue, const struct share *share)
{
    return (size_t)(share - queue->tenant->shares);
}

static struct fair_set *peers_of(const struct arbiter_queue *queue, const struct share *share)
{
    return &queue->arbiter->tenants_at[index_of(queue, share)];
}

/* Returns the share of the queue's group within this share of its tenant, or NULL. */
static struct share *group_share(const struct arbiter_queue *queue, const struct share *share)
{
    return queue->group ? &queue->group->shares[index_of(queue, share)] : NULL;
}

/* Returns the set in which the queue competes by its own weight. */
static struct fair_set *siblings_of(const struct arbiter_queue *queue, struct share *share)
{
    return &(queue->group ? group_share(queue, share) : share)->by_weight;
}

static void requeue_group(struct share *inner, struct share *share)
{
    const struct fair_member *first = fair_first(&inner->by_weight);

    heap_remove(&share->by_weight.heap, &inner->member.node);
    if (first) {
        inner->member.tie = first->tie;
        heap_push(&share->by_weight.heap, &inner->member.node);
    }
}

/* Moves a share of this queue's tenant to its place among the tenants, after a change within it. */
static void requeue_share(const struct arbiter_queue *queue, struct share *share)
{
    const struct arbiter_queue *first;
    struct heap *peers = &peers_of(queue, share)->heap;
    size_t index = index_of(queue, share);
    uint64_t bit = UINT64_C(1) << index % 64, *word = &queue->arbiter->occupied[index / 64];

    if (queue->group)
        requeue_group(group_share(queue, share), share);
    first = first_in(share);
    heap_remove(peers, &share->member.node);
    if (first) {
        share->member.tie = first->member.tie;
        heap_push(peers, &share->member.node);
    }
    *word = peers->root ? *word | bit : *word & ~bit;
}

/* A share is set up at its first use, so that the memory of the unused shares stays untouched. */
static struct share *share_wanted(const struct arbiter_queue *queue)
{
    struct share *share;

    if (!queue->contending || queue->on_budget || is_ordered_across_tenants(best_job(queue)))
        return NULL;
    share = &queue->tenant->shares[best_job(queue)->rank.priority - PRIORITY_MIN];
    if (!share->by_deadline.before) {
        share->by_deadline.before = due_before;
        fair_init(&share->by_weight);
    }
    return share;
}

void runqueue_dequeue(struct arbiter_queue *queue)
{
    if (!queue->listed_in)
        return;
    INVARIANT(heap_holds(queue->listed_in, &queue->member.node));
    heap_remove(queue->listed_in, &queue->member.node);
    queue->listed_in = NULL;
    if (queue->listed_under)
        requeue_share(queue, queue->listed_under);
}

void runqueue_enqueue(struct arbiter_queue *queue)
{
    const struct arbiter_job *best = best_job(queue);
    struct share *share;

    if (queue->listed_in || !queue->contending || !best)
        return;
    share = queue->listed_under = share_wanted(queue);
    if (queue->on_budget)
        queue->listed_in = &queue->arbiter->reserved;
    else if (!share)
        queue->listed_in = &queue->arbiter->across_tenants;
    else if (best->rank.deadline_ns != NEVER)
        queue->listed_in = &share->by_deadline;
    else
        queue->listed_in = &siblings_of(queue, share)->heap;
    queue->member.tie = best->id;
    heap_push(queue->listed_in, &queue->member.node);
    if (share)
        requeue_share(queue, share);
}

void runqueue_leave_share(struct arbiter_queue *queue)
{
    struct share *share = queue->share, *inner;

    if (!share || !queue->awake)
        return;
    INVARIANT(share->awake > 0 && !queue->listed_in);
    queue->awake = false;
    inner = group_share(queue, share);
    fair_sleep(siblings_of(queue, share), &queue->member, queue->contract.weight);
    if (inner && --inner->awake == 0)
        fair_sleep(&share->by_weight, &inner->member, queue->group->contract.weight);
    if (--share->awake == 0)
        fair_sleep(peers_of(queue, share), &share->member, queue->tenant->weight);
}

static void enter_share(struct arbiter_queue *queue, struct share *share)
{
    struct share *inner = group_share(queue, share);

    if (share->awake++ == 0)
        fair_wake(peers_of(queue, share), &share->member);
    if (inner && inner->awake++ == 0)
        fair_wake(&share->by_weight, &inner->member);
    if (share != queue->share)
        fair_place(siblings_of(queue, share), &queue->member);
    fair_wake(siblings_of(queue, share), &queue->member);
    queue->share = share;
    queue->awake = true;
}

static void settle_floors(const struct arbiter_queue *queue)
{
    fair_settle(peers_of(queue, queue->share));
    fair_settle(&queue->share->by_weight);
    if (queue->group)
        fair_settle(siblings_of(queue, queue->share));
}

/*
 * The queues that stay in their shares are enqueued first, because the virtual times of sleeping
 * and waking queues are measured against theirs. The queues that wake are enqueued last. Otherwise
 * the first of them would raise the floor for the others, which would lose the turns due to them.
 */
void runqueue_requeue_changed(struct arbiter *arbiter)
{
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        if (queue->awake && share_wanted(queue) == queue->share)
            runqueue_enqueue(queue);
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        if (!queue->listed_in)
            runqueue_leave_share(queue);
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed) {
        struct share *share = share_wanted(queue);

        if (share && !queue->awake)
            enter_share(queue, share);
    }
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        runqueue_enqueue(queue);
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        if (queue->awake)
            settle_floors(queue);
}

/*
 * Time that kept no peer waiting is not charged, so that the virtual times of queues on disjoint
 * CUs do not drift apart. A queue that a cap has stopped still pays for its launches in flight.
 */
void runqueue_charge(struct arbiter_job *job, int64_t used_ns)
{
    struct arbiter_queue *queue = job->queue;
    struct share *share = queue->share, *inner;
    bool stopped = !queue->contending && !is_ordered_across_tenants(job);

    if (!share || !(queue->awake || stopped) || !queue->delays_a_peer)
        return;
    inner = group_share(queue, share);
    if (job->rank.deadline_ns == NEVER) {
        fair_charge(&queue->member, queue->contract.weight, used_ns);
        if (inner) {
            heap_remove(&share->by_weight.heap, &inner->member.node);
            fair_charge(&inner->member, queue->group->contract.weight, used_ns);
        }
    }
    heap_remove(&peers_of(queue, share)->heap, &share->member.node);
    fair_charge(&share->member, queue->tenant->weight, used_ns);
    requeue_share(queue, share);
}
