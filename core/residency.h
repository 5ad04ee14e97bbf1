/*
 * Decides whose memory leaves a GPU when another program needs room on it. Like the arbiter, this
 * is pure logic, with no clock or I/O.
 *
 * A program whose allocation or return does not fit asks for room, and keeps asking with fresh
 * figures until it has the memory or is refused. One asker is served at a time, in order of
 * priority and then of arrival, so two programs never each hold a part of what both need.
 *
 * Memory is taken first from idle programs, then from lower priorities, then from equals whose turn
 * is over, and never from a reservation.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"
#include "base/list.h"

#define DEFAULT_EVICT_AFTER_NS (30 * SEC)

/* How long a program may take to drain, and then to show each time that it is still moving memory.
 */
#define EVICTION_TIMEOUT_NS (2 * SEC)

enum {
    TURN_SWAPS = 10, /* a turn lasts as long as this many swaps */
};

enum room_verdict {
    ROOM_REFUSED,     /* the allocation will not fit */
    ROOM_TAKE,        /* the memory is free, or is being freed now */
    ROOM_BEHIND,      /* another asker comes first */
    ROOM_AWAITS_TURN, /* a program of equal priority has the memory, until its turn ends */
    ROOM_UNAVAILABLE, /* the return must wait for memory that the asker may not take */
};

struct room_request {
    uint64_t short_bytes; /* how much more than the GPU's free memory the asker needs */
    bool returning;       /* it is for swapped-out memory, so it can wait but never be refused */
};

/* One program's memory on the GPU. The caller keeps the first group of members up to date. */
struct resident {
    int32_t priority;
    const void *scope;         /* NULL, or a tenant whose priorities order only its own programs */
    int32_t priority_in_scope; /* decides whether one program of that tenant may evict another */
    bool reserved;
    bool swappable;
    int64_t busy_ns;        /* when it last had GPU work */
    uint64_t movable_bytes; /* what it could move out now, given the host memory that it may use */
    uint64_t return_short_bytes; /* how much of its swapped-out memory would not fit */

    /* The caller may read these. */
    uint64_t evict_bytes;   /* what it must move out; 0 unless an eviction is under way */
    int64_t evict_until_ns; /* when that eviction times out */
    uint64_t prepare_bytes; /* what it is likely to be asked for when another program returns */
    bool asking;
    struct room_request request;
    enum room_verdict verdict;
    int64_t served_ns; /* when its current request began to be served */
    int64_t evict_began_ns;

    struct list link;
    struct heap_node in_victims;
    int victim_order;
    int64_t first_asked_ns;
    int64_t room_ns;      /* when it last waited for another program, or made progress */
    bool fell_short;      /* at its last request, the victims had too little */
    bool awaited_victims; /* its last answer depended on an eviction */
    int64_t arrived_ns;   /* when it last got memory */
    int64_t swap_ns;      /* how long getting that memory took */
    int64_t passed_over_until_ns;
};

struct residency {
    struct list residents;
    int64_t evict_after_ns;
    uint64_t margin_bytes;
};

void residency_init(struct residency *residency, int64_t evict_after_ns, uint64_t gpu_bytes);
void residency_add(struct residency *residency, struct resident *resident, int64_t now);
void residency_remove(struct resident *resident);

/* Answers one request. With ROOM_TAKE it may begin evictions, which the caller must pass on. */
enum room_verdict residency_ask(struct residency *residency, struct resident *asker,
                                struct room_request request, int64_t now);

/* Returns the program that the asker is waiting for, or NULL if there is no particular one. */
const struct resident *residency_blocker(const struct residency *residency,
                                         const struct resident *asker, int64_t now);

/* The asker is copying its memory back, so it keeps the room that it was given. */
void residency_note_return(struct resident *asker, int64_t now);

/* The asker has its memory, or has given up. */
void residency_stop_asking(struct resident *asker, int64_t now);

/*
 * An eviction begins, moves some memory, and ends. The caller ends one that reaches evict_until_ns.
 * A program whose eviction did not succeed is passed over for a while.
 */
void residency_begin_eviction(struct resident *victim, uint64_t bytes, int64_t now);
void residency_note_progress(struct resident *victim, int64_t now);
void residency_end_eviction(struct resident *victim, bool succeeded, int64_t now);

/* Sets every prepare_bytes, for the largest return that would not fit. */
void residency_forecast(struct residency *residency, int64_t now);
