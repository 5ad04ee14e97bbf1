/*
 * The run queue orders the contending queues. Reservations with budget left come first, by
 * deadline. Then come the priorities, highest first. Within one priority, the queues that the
 * policy orders across tenants come first, and then the tenants by weight. Within a tenant's share,
 * queues go by their best job's deadline, and then by weight. There the queues of a group count as
 * one, with the group's weight, and take turns within the group's share by their own weights.
 *
 * A tenant competes with other tenants through a seat, which is usually the share itself. If the
 * tenant's priorities order only its own jobs, one share is the seat for all of its shares, and the
 * highest of those goes first. The seats of a user's tenants count as one, as a group's queues do.
 *
 * A decision dequeues and enqueues freely, without touching virtual times. Only between decisions
 * does a queue that has run out of work sleep in its share, or a queue with new work wake.
 */
#include <assert.h>

#include "core/arbiter/internal.h"

static_assert(PRIORITY_COUNT <= 8 * sizeof(struct priority_set), "a bit for each");

static void set_mark(struct priority_set *set, size_t index, bool is_member)
{
    uint64_t bit = UINT64_C(1) << index % 64, *word = &set->words[index / 64];

    *word = is_member ? *word | bit : *word & ~bit;
}

/* Returns -1 for an empty set. */
static int set_highest(const struct priority_set *set)
{
    for (int word = ARRAY_SIZE(set->words) - 1; word >= 0; word--)
        if (set->words[word])
            return 64 * word + 63 - __builtin_clzll(set->words[word]);
    return -1;
}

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
    list_init(&tenant->sharing_cap);
}

static void init_nested_shares(struct share shares[PRIORITY_COUNT])
{
    for (int i = 0; i < PRIORITY_COUNT; i++) {
        fair_init(&shares[i].by_weight);
        shares[i].member.inner = &shares[i].by_weight;
    }
}

/* A group that opens again keeps the virtual times that it has within its tenant's shares. */
void runqueue_init_group(struct arbiter_group *group)
{
    init_nested_shares(group->shares);
}

void arbiter_init_user(struct arbiter_user *user)
{
    init_nested_shares(user->shares);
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

struct arbiter_queue *runqueue_first_by_rank(const struct arbiter *arbiter)
{
    struct arbiter_queue *ordered = queue_at(arbiter->across_tenants.root);
    int highest = set_highest(&arbiter->occupied);
    const struct fair_member *seat;

    if (arbiter->reserved.root)
        return queue_at(arbiter->reserved.root);
    if (highest < 0 || (ordered && best_job(ordered)->rank.priority >= highest + PRIORITY_MIN))
        return ordered;
    seat = fair_first(&arbiter->tenants_at[highest]);
    return first_in(container_of(seat, struct share, member)->front);
}

struct arbiter_queue *runqueue_first(const struct arbiter *arbiter)
{
    const struct minimum_turn *turn = &arbiter->minimums.turn;
    struct arbiter_queue *first = runqueue_first_by_rank(arbiter);

    if (turn->queue && turn->queue->listed_in && !first->on_budget &&
        best_job(first)->rank.priority <= turn->priority)
        return turn->queue;
    return first;
}

static size_t index_of(const struct arbiter_queue *queue, const struct share *share)
{
    return (size_t)(share - queue->tenant->shares);
}

static struct share *seat_of(const struct arbiter_queue *queue, struct share *share)
{
    struct arbiter_tenant *tenant = queue->tenant;

    return has_own_priorities(queue) ? &tenant->shares[tenant->standing.priority - PRIORITY_MIN]
                                     : share;
}

/* Returns the share of the tenant's user within which this seat competes, or NULL. */
static struct share *user_share(const struct arbiter_queue *queue, const struct share *seat)
{
    struct arbiter_user *user = queue->tenant->standing.user;

    return user ? &user->shares[index_of(queue, seat)] : NULL;
}

static struct fair_set *tenants_at(const struct arbiter_queue *queue, const struct share *seat)
{
    return &queue->arbiter->tenants_at[index_of(queue, seat)];
}

/* Returns the set in which the seat competes by its tenant's weight. */
static struct fair_set *peers_of(const struct arbiter_queue *queue, const struct share *seat)
{
    struct share *outer = user_share(queue, seat);

    return outer ? &outer->by_weight : tenants_at(queue, seat);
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

/* Moves the share of a group or of a user to its place in the set, after a change within it. */
static void requeue_nested(struct share *nested, struct fair_set *set)
{
    const struct fair_member *first = fair_first(&nested->by_weight);

    heap_remove(&set->heap, &nested->member.node);
    if (first) {
        nested->member.tie = first->tie;
        heap_push(&set->heap, &nested->member.node);
    }
}

/* Returns the share that goes first from this share's seat. It may have no queues listed. */
static const struct share *update_front(const struct arbiter_queue *queue, struct share *share)
{
    struct arbiter_tenant *tenant = queue->tenant;
    int highest;

    if (!has_own_priorities(queue))
        return share;
    set_mark(&tenant->listed, index_of(queue, share), first_in(share));
    highest = set_highest(&tenant->listed);
    return highest < 0 ? share : &tenant->shares[highest];
}

/* Moves the seat of this queue's tenant to its place, after a change within this share. */
static void requeue_share(const struct arbiter_queue *queue, struct share *share)
{
    struct share *seat = seat_of(queue, share), *outer = user_share(queue, seat);
    struct heap *peers = &peers_of(queue, seat)->heap;
    const struct arbiter_queue *first;

    if (queue->group)
        requeue_nested(group_share(queue, share), &share->by_weight);
    seat->front = update_front(queue, share);
    first = first_in(seat->front);
    heap_remove(peers, &seat->member.node);
    if (first) {
        seat->member.tie = first->member.tie;
        heap_push(peers, &seat->member.node);
    }
    if (outer)
        requeue_nested(outer, tenants_at(queue, seat));
    set_mark(&queue->arbiter->occupied, index_of(queue, seat), tenants_at(queue, seat)->heap.root);
}

/* A share is set up at its first use, so that the memory of the unused shares stays untouched. */
static struct share *share_wanted(const struct arbiter_queue *queue)
{
    struct share *share;
    struct rank rank;

    if (!queue->contending || queue->on_budget || is_ordered_across_tenants(best_job(queue)))
        return NULL;
    rank = best_job(queue)->rank;
    share = &queue->tenant->shares[rank.priority + rank.in_tenant - PRIORITY_MIN];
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

static void leave_seat(const struct arbiter_queue *queue, struct share *seat)
{
    struct share *outer = user_share(queue, seat);

    INVARIANT(seat->awake > 0);
    if (--seat->awake > 0)
        return;
    fair_sleep(peers_of(queue, seat), &seat->member, queue->tenant->weight);
    if (outer && --outer->awake == 0)
        fair_sleep(tenants_at(queue, seat), &outer->member, queue->tenant->standing.user->weight);
}

static void take_seat(const struct arbiter_queue *queue, struct share *seat)
{
    struct share *outer = user_share(queue, seat);

    if (seat->awake++ > 0)
        return;
    if (outer && outer->awake++ == 0)
        fair_wake(tenants_at(queue, seat), &outer->member);
    fair_wake(peers_of(queue, seat), &seat->member);
}

void runqueue_leave_share(struct arbiter_queue *queue)
{
    struct share *share = queue->share, *inner;

    if (!share || !queue->awake)
        return;
    INVARIANT(!queue->listed_in);
    queue->awake = false;
    inner = group_share(queue, share);
    fair_sleep(siblings_of(queue, share), &queue->member, queue->contract.weight);
    if (inner && --inner->awake == 0)
        fair_sleep(&share->by_weight, &inner->member, queue->group->contract.weight);
    leave_seat(queue, seat_of(queue, share));
}

void runqueue_forget_share(struct arbiter_queue *queue)
{
    runqueue_leave_share(queue);
    queue->share = NULL;
}

static void enter_share(struct arbiter_queue *queue, struct share *share)
{
    struct share *inner = group_share(queue, share);

    take_seat(queue, seat_of(queue, share));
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
    const struct share *seat = seat_of(queue, queue->share);

    fair_settle(tenants_at(queue, seat));
    if (queue->tenant->standing.user)
        fair_settle(peers_of(queue, seat));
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

static void charge_member(struct fair_set *set, struct fair_member *member, uint32_t weight,
                          int64_t used_ns)
{
    heap_remove(&set->heap, &member->node);
    fair_charge(member, weight, used_ns);
}

/*
 * Time that kept no peer waiting is not charged, so that the virtual times of queues on disjoint
 * CUs do not drift apart. Nor is a minimum's turn, or a minimum above its weight's share would run
 * up a debt without end. A queue that a cap has stopped still pays for its launches in flight.
 */
void runqueue_charge(struct arbiter_job *job, int64_t used_ns)
{
    struct arbiter_queue *queue = job->queue;
    const struct arbiter_tenant *tenant = queue->tenant;
    struct share *share = queue->share, *inner, *seat, *outer;
    bool stopped = !queue->contending && !is_ordered_across_tenants(job);

    if (!share || !(queue->awake || stopped) || !queue->delays_a_peer || queue->granted_in_turn)
        return;
    inner = group_share(queue, share);
    seat = seat_of(queue, share);
    outer = user_share(queue, seat);
    if (job->rank.deadline_ns == NEVER) {
        fair_charge(&queue->member, queue->contract.weight, used_ns);
        if (inner)
            charge_member(&share->by_weight, &inner->member, queue->group->contract.weight,
                          used_ns);
    }
    charge_member(peers_of(queue, seat), &seat->member, tenant->weight, used_ns);
    if (outer)
        charge_member(tenants_at(queue, seat), &outer->member, tenant->standing.user->weight,
                      used_ns);
    requeue_share(queue, share);
}
