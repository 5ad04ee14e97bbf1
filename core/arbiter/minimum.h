/*
 * A minimum is a share of the device's time that a queue, a group, a class or a tenant gets while
 * it has work, even below a higher priority that never stops. minimum.c admits minimums and records
 * how far behind its share each one is. minimum_turn.c lets the one that is furthest behind go
 * ahead of other work for a short turn.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"
#include "base/list.h"

struct arbiter;
struct arbiter_queue;
struct arbiter_tenant;

/* A queue's use counts towards the minimums of all of these. */
enum minimum_owner {
    MINIMUM_OF_QUEUE,
    MINIMUM_OF_GROUP,
    MINIMUM_OF_CLASS,
    MINIMUM_OF_TENANT,
    MINIMUM_OWNERS,
};

/* Starts zeroed. */
struct minimum {
    uint32_t percent;  /* 0 for none */
    uint32_t admitted; /* the part of that which is not covered by arbiter_set_aside() */

    /* The use so far is its share of the time up to this instant. It is behind from then on. */
    int64_t served_until_ns;
    int64_t slept_ns;         /* when its last member stopped contending */
    struct list members;      /* the contending queues; valid while in_heap is linked */
    struct heap_node in_heap; /* linked while it has members */
};

struct minimum_member {
    struct minimum *minimum; /* NULL unless the queue is among a minimum's members */
    struct arbiter_queue *queue;
    struct list in_minimum;
};

/* What the time since the last decision means for the current turn. */
enum turn_state {
    TURN_SERVED,   /* its queue has the device */
    TURN_BLOCKED,  /* higher work that the turn does not pass has the device */
    TURN_DRAINING, /* higher work that the turn has passed is draining */
    TURN_DELAYING, /* higher work that the turn has passed waits while other work drains */
    TURN_WAITING,  /* the queue waits for a drain, and no higher work wants the device */
};

struct minimum_turn {
    struct arbiter_queue *queue; /* NULL between turns */
    struct minimum *minimum;
    int32_t priority; /* the queue goes ahead of all jobs of this priority or a lower one */
    bool passes;      /* that is higher than the queue's own priority */
    enum turn_state state;
    int64_t began_ns, counted_ns;
    int64_t spent_ns, blocked_ns;
};

/* The minimums of one device. */
struct minimums {
    uint32_t admitted, set_aside; /* sums of percentages */
    struct heap with_work;        /* the minimum that is furthest behind comes first */
    struct minimum_turn turn;
    uint64_t turns;

    /* Higher priorities get the device back between turns. */
    int64_t rested_ns;     /* how long they have had it, by draining, since the last rest */
    int64_t rest_until_ns; /* no turn passes a higher priority before this instant */

    /* Turns have lately displaced work of up to this priority, so such work is paced. */
    int32_t pressed_priority;
    int64_t pressed_until_ns;
};

/* The largest further minimum that fits beside the device's minimums and reservations. */
uint32_t arbiter_room_for_minimum(const struct arbiter *arbiter);

/*
 * Keeps this percentage of the device for minimums that the caller has admitted in advance: those
 * of classes, and of some tenants. It replaces the previous amount. The caller has checked that
 * there is room.
 */
void arbiter_set_aside(struct arbiter *arbiter, uint32_t percent);

/*
 * Makes the queue a member of a class's minimum, or of none for NULL. Call it again for every
 * member after changing the minimum's percent. The minimum must stay valid until the queue has been
 * removed, or has been given another.
 */
void arbiter_set_class_minimum(struct arbiter_queue *queue, struct minimum *minimum);

/*
 * A tenant's minimum that has not been set aside is admitted while the tenant has queues on the
 * device. If it does not fit, the queues open with a warning, and tenant->minimum.percent stays 0
 * until another of them opens or is amended.
 */
void arbiter_set_tenant_minimum(struct arbiter_tenant *tenant, uint32_t percent, bool set_aside);
