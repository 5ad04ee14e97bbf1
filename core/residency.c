#include "core/residency.h"

/*
 * An asker delays others for this long after it was last told to wait, or last made progress. By
 * then it is probably stopped.
 */
#define ASKER_TIMEOUT_NS (2 * SEC)

#define SHORTEST_PASS_OVER_NS SEC

/* For a swap that has not been timed: a GiB out and another in, over 16 lanes of PCIe 4. */
#define NOMINAL_SWAP_NS_PER_GIB (90 * MSEC)

/* A driver needs a little memory for itself, so an eviction takes this part of the GPU extra. */
#define MARGINS_IN_GPU 256

/* What an asker may take from a program, in the order in which it takes it. */
enum claim {
    CLAIM_IDLE,
    CLAIM_LOWER,
    CLAIM_EQUAL,
    CLAIM_AFTER_TURN,
    CLAIM_NONE,
};

void residency_init(struct residency *residency, int64_t evict_after_ns, uint64_t gpu_bytes)
{
    list_init(&residency->residents);
    residency->evict_after_ns = evict_after_ns;
    residency->margin_bytes = gpu_bytes / MARGINS_IN_GPU;
}

void residency_add(struct residency *residency, struct resident *resident, int64_t now)
{
    *resident = (struct resident){ .arrived_ns = now };
    list_append(&residency->residents, &resident->link);
}

void residency_remove(struct resident *resident)
{
    list_remove(&resident->link);
}

static bool is_served(const struct resident *resident)
{
    return resident->asking && resident->verdict == ROOM_TAKE;
}

static bool has_timed_out(const struct resident *asker, int64_t now)
{
    return now - asker->room_ns >= ASKER_TIMEOUT_NS;
}

static int64_t active_ns(const struct resident *resident)
{
    return MAX(resident->busy_ns, resident->arrived_ns);
}

/* A program that is waiting for memory itself cannot run, and so has no turn. */
static bool has_turn(const struct resident *holder, uint64_t short_bytes, int64_t now)
{
    uint64_t moved_mib = MIN(short_bytes, holder->movable_bytes) / MIB;
    int64_t nominal_ns = (int64_t)moved_mib * (NOMINAL_SWAP_NS_PER_GIB / 1024);

    return !holder->asking &&
           (now - holder->arrived_ns) / TURN_SWAPS < MAX(holder->swap_ns, nominal_ns);
}

static bool may_give(const struct resident *holder, const struct resident *asker)
{
    return holder != asker && holder->movable_bytes && !holder->reserved;
}

static bool outranks(const struct resident *a, const struct resident *b)
{
    if (a->scope && a->scope == b->scope)
        return a->priority_in_scope > b->priority_in_scope;
    return a->priority > b->priority;
}

static enum claim claim_on(const struct residency *residency, const struct resident *holder,
                           const struct resident *asker, int64_t now)
{
    /* An allocation tries each program once, so that it is refused in the end. */
    int64_t since_ns = asker->request.returning ? now : asker->first_asked_ns;

    if (!may_give(holder, asker) || (is_served(holder) && !has_timed_out(holder, now)) ||
        holder->passed_over_until_ns > since_ns)
        return CLAIM_NONE;
    if (now - active_ns(holder) >= residency->evict_after_ns)
        return CLAIM_IDLE;
    if (outranks(asker, holder))
        return CLAIM_LOWER;

    /* An asker that cannot be evicted would never give the memory back. */
    if (outranks(holder, asker) || !asker->swappable || asker->reserved)
        return CLAIM_NONE;
    return has_turn(holder, asker->request.short_bytes, now) ? CLAIM_AFTER_TURN : CLAIM_EQUAL;
}

static bool gives_first(const struct heap_node *left, const struct heap_node *right)
{
    const struct resident *a = container_of(left, const struct resident, in_victims);
    const struct resident *b = container_of(right, const struct resident, in_victims);

    if (a->victim_order != b->victim_order)
        return a->victim_order < b->victim_order;
    if (outranks(a, b) || outranks(b, a))
        return outranks(b, a);
    return active_ns(a) < active_ns(b);
}

static void add_victim(struct heap *victims, struct resident *holder)
{
    holder->in_victims = (struct heap_node){ 0 }; /* an earlier heap may have left it linked */
    heap_push(victims, &holder->in_victims);
}

/*
 * Removes the first victim, and returns it with its part of what is still short; or NULL. The last
 * victim gives the margin too, but no program is disturbed for the margin alone.
 */
static struct resident *next_victim(const struct residency *residency, struct heap *victims,
                                    uint64_t *short_bytes, uint64_t *bytes)
{
    struct resident *victim = heap_first(victims, struct resident, in_victims);

    if (!victim || !*short_bytes)
        return NULL;
    heap_remove(victims, &victim->in_victims);
    *bytes = MIN(*short_bytes, victim->movable_bytes);
    *short_bytes -= *bytes;
    *bytes += MIN(residency->margin_bytes, victim->movable_bytes - *bytes);
    return victim;
}

/*
 * Evicts nobody unless the victims together have enough. Their figures and the asker's were taken
 * at different moments, so an allocation is refused only when they have had too little twice.
 */
static enum room_verdict make_room(struct residency *residency, struct resident *asker, int64_t now)
{
    uint64_t short_bytes = asker->request.short_bytes, at_once = 0, in_time = 0, bytes;
    const bool fell_short_before = asker->fell_short;
    struct heap victims = { .before = gives_first };

    list_for_each (holder, &residency->residents, struct resident, link) {
        holder->victim_order = claim_on(residency, holder, asker, now);
        if (holder->victim_order <= CLAIM_AFTER_TURN)
            in_time += holder->movable_bytes;
        if (holder->victim_order < CLAIM_AFTER_TURN) {
            at_once += holder->movable_bytes;
            add_victim(&victims, holder);
        }
    }
    asker->fell_short = in_time < short_bytes;
    if (asker->fell_short && asker->request.returning)
        return ROOM_UNAVAILABLE;
    if (asker->fell_short)
        return in_time && !fell_short_before ? ROOM_BEHIND : ROOM_REFUSED;
    if (at_once < short_bytes)
        return ROOM_AWAITS_TURN;
    for (struct resident *victim;
         (victim = next_victim(residency, &victims, &short_bytes, &bytes));)
        residency_begin_eviction(victim, bytes, now);
    return ROOM_TAKE;
}

/* This ignores priority_in_scope, with which three askers could each come before the next. */
static bool comes_before(const struct resident *other, const struct resident *asker, int64_t now)
{
    if (other == asker || !other->asking || has_timed_out(other, now) ||
        other->verdict == ROOM_UNAVAILABLE || other->verdict == ROOM_REFUSED)
        return false;
    if (is_served(other) != is_served(asker))
        return is_served(other);
    if (other->priority != asker->priority)
        return other->priority > asker->priority;
    return other->first_asked_ns < asker->first_asked_ns;
}

static bool is_evicting(const struct residency *residency)
{
    list_for_each (resident, &residency->residents, struct resident, link)
        if (resident->evict_bytes)
            return true;
    return false;
}

static enum room_verdict decide(struct residency *residency, struct resident *asker, int64_t now)
{
    list_for_each (other, &residency->residents, struct resident, link)
        if (comes_before(other, asker, now))
            return ROOM_BEHIND;
    if (is_evicting(residency))
        return is_served(asker) ? ROOM_TAKE : ROOM_BEHIND;

    /* This request may have been measured before the last eviction ended. The next one is not. */
    if (is_served(asker) && asker->awaited_victims)
        return ROOM_TAKE;
    return make_room(residency, asker, now);
}

enum room_verdict residency_ask(struct residency *residency, struct resident *asker,
                                struct room_request request, int64_t now)
{
    if (!asker->asking) {
        asker->asking = true;
        asker->fell_short = false;
        asker->first_asked_ns = now;
        asker->verdict = ROOM_BEHIND;
    }
    asker->request = request;
    if (!is_served(asker))
        asker->served_ns = asker->room_ns = now;
    asker->verdict = decide(residency, asker, now);
    asker->awaited_victims = is_evicting(residency);
    if (asker->awaited_victims)
        asker->room_ns = now;
    return asker->verdict;
}

static bool blocks(const struct residency *residency, const struct resident *other,
                   const struct resident *asker, int64_t now)
{
    if (asker->verdict == ROOM_AWAITS_TURN)
        return claim_on(residency, other, asker, now) == CLAIM_AFTER_TURN;
    if (asker->verdict == ROOM_BEHIND && comes_before(other, asker, now))
        return true;
    return asker->verdict != ROOM_UNAVAILABLE && other != asker && other->evict_bytes;
}

const struct resident *residency_blocker(const struct residency *residency,
                                         const struct resident *asker, int64_t now)
{
    list_for_each (other, &residency->residents, struct resident, link)
        if (blocks(residency, other, asker, now))
            return other;
    return NULL;
}

void residency_note_return(struct resident *asker, int64_t now)
{
    if (is_served(asker))
        asker->room_ns = now;
}

void residency_stop_asking(struct resident *asker, int64_t now)
{
    if (is_served(asker)) {
        asker->arrived_ns = now;
        asker->swap_ns = now - asker->served_ns;
    }
    asker->asking = false;
}

void residency_begin_eviction(struct resident *victim, uint64_t bytes, int64_t now)
{
    victim->evict_bytes = bytes;
    victim->evict_began_ns = now;
    residency_note_progress(victim, now);
}

void residency_note_progress(struct resident *victim, int64_t now)
{
    victim->evict_until_ns = now + EVICTION_TIMEOUT_NS;
}

/* A program stands still while it is being evicted, so a failed attempt buys it a turn as well. */
void residency_end_eviction(struct resident *victim, bool succeeded, int64_t now)
{
    victim->evict_bytes = 0;
    if (!succeeded)
        victim->passed_over_until_ns =
            now + MAX(TURN_SWAPS * (now - victim->evict_began_ns), SHORTEST_PASS_OVER_NS);
}

/* Any program may be idle by the time of the return, so all are candidates, the likeliest first. */
void residency_forecast(struct residency *residency, int64_t now)
{
    struct resident *largest = NULL;
    uint64_t short_bytes = 0, bytes;
    struct heap victims = { .before = gives_first };

    list_for_each (resident, &residency->residents, struct resident, link) {
        resident->prepare_bytes = 0;
        if (resident->return_short_bytes > short_bytes) {
            largest = resident;
            short_bytes = resident->return_short_bytes;
        }
    }
    if (!largest)
        return;
    list_for_each (holder, &residency->residents, struct resident, link) {
        holder->victim_order = MIN(claim_on(residency, holder, largest, now), CLAIM_EQUAL);
        if (may_give(holder, largest))
            add_victim(&victims, holder);
    }
    for (struct resident *victim;
         (victim = next_victim(residency, &victims, &short_bytes, &bytes));)
        victim->prepare_bytes = bytes;
}
