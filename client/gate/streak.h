/*
 * The short path for a program that needs no pacing. A streak is a run of kernel launches on one
 * stream, which go to the driver without the gate's lock and are only written to a log.
 *
 * An ordinary launch opens the streak if the next launch on its stream would also go at once. That
 * stays true until the daemon changes the grant, the thread changes its context, or something
 * changes the gate's state. Each launch checks the first two. The third needs the gate's lock, and
 * gate_lock() ends the streak and enters the log in the gate's state. So no code that holds the
 * lock can tell that a streak took place. The monitor thread takes the lock at every tick.
 */
#pragma once

#include "client/gate/gate.h"
#include "client/gate/library.h"

enum streak_phase {
    STREAK_OFF,
    STREAK_OPEN,
    STREAK_LOGGING,  /* a thread is checking and logging its launch, and must be waited for */
    STREAK_CALLING,  /* that launch is in the driver */
    STREAK_OVERTAKEN /* the streak has ended meanwhile, so that launch must end as an ordinary one
                      */
};

enum {
    STREAK_ALIGNMENT = 4096, /* the whole struct lies in one page */
    STREAK_LAUNCHES = 240,
};

/* The thread that is logging owns the members. While the streak is off, the gate's lock does. */
struct streak {
    _Atomic(enum streak_phase) phase;
    unsigned seqcount; /* of the grant that needs no pacing */
    struct lease_page *page;

    /* What a launch must have in common with the one that opened the streak. */
    const struct hooked_library *library;
    void *handle;
    bool per_thread;
    bool is_default; /* the handle's meaning depends on the thread's context */
    uint16_t length, launches[LAUNCH_KINDS];
    void *context;
    unsigned (*get_context)(void **context);

    struct stream_state *state;
    int64_t opened_ns;
    uint64_t opened_ticks;
    struct {
        uint64_t shape, ticks;
    } log[STREAK_LAUNCHES];
};

extern struct streak streak __attribute__((visibility("hidden")));

/* Call with the gate's lock, after a launch that has succeeded. Opens the streak if that is safe.
 */
void streak_open(const struct hooked_call *call, int64_t now);

/* Only gate_lock() calls this. */
void streak_end(void);

/*
 * Call with the gate's lock, for a launch that streak_leave() has refused. Returns the stream's
 * state, which by then counts the launch as being in progress.
 */
struct stream_state *streak_take_launch(void);

/* Ends the streak. Returns false if its last launch is still in the driver. */
bool streak_stop(void);

/* Whether locating the default stream gives the streak's context. */
bool streak_locates_context(void);

/* Locating a default stream takes one call on HIP, but two on CUDA, which has a cheaper way. */
static inline __attribute__((always_inline)) bool streak_has_context(void)
{
    void *context;

    if (!streak.get_context)
        return streak_locates_context();
    return streak.get_context(&context) == 0 && context == streak.context;
}

/* Reading the processor's counter touches no memory, whereas the clock lies in three more pages. */
static inline uint64_t streak_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return (uint64_t)clock_now();
#endif
}

static inline bool streak_move(enum streak_phase from, enum streak_phase to)
{
    return atomic_compare_exchange_strong(&streak.phase, &from, to);
}

/* No other thread adds to the count during a streak, so this needs no locked instruction. */
static inline void streak_count(lease_word *launches)
{
    atomic_store_explicit(launches, atomic_load_explicit(launches, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Returns true if the launch is part of the streak. The caller must then make it at once. */
static inline __attribute__((always_inline)) bool streak_enter(const struct hooked_library *library,
                                                               bool per_thread, void *handle,
                                                               enum launch_kind kind,
                                                               uint64_t shape)
{
    if (__builtin_expect(gate_entered || streak.phase != STREAK_OPEN, false))
        return false;
    gate_entered = true;
    if (!streak_move(STREAK_OPEN, STREAK_LOGGING))
        return gate_entered = false;
    if (__builtin_expect(streak.handle != handle || streak.library != library ||
                             streak.per_thread != per_thread || streak.length == STREAK_LAUNCHES ||
                             streak.page->seqcount != streak.seqcount ||
                             (streak.is_default && !streak_has_context()),
                         false)) {
        streak.phase = STREAK_OPEN;
        return gate_entered = false;
    }
    streak.log[streak.length].shape = shape;
    streak.log[streak.length++].ticks = streak_ticks();
    streak.launches[kind]++;
    streak_count(&streak.page->launches[kind]);
    atomic_store_explicit(&streak.phase, STREAK_CALLING, memory_order_release);
    return true;
}

/* Call when the driver has returned. Returns false if the launch must end as an ordinary one. */
static inline __attribute__((always_inline)) bool streak_leave(unsigned result)
{
    if (__builtin_expect(result != 0 || !streak_move(STREAK_CALLING, STREAK_OPEN), false))
        return false;
    gate_entered = false;
    return true;
}
