#include "client/lab/scenario/barrier.h"

#include <sys/mman.h>

#include "base/spin.h"

#define ONE_MEMBER (UINT64_C(1) << 32)
/* Spin this long, because wake-up latency could decide which instance reaches the device first. */
#define POLL_NS (5 * MSEC)

struct run_barriers *barriers_create(unsigned members)
{
    struct run_barriers *barriers =
        mmap(NULL, sizeof(*barriers), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (barriers == MAP_FAILED)
        return NULL;
    atomic_init(&barriers->run.counts, members * ONE_MEMBER);
    atomic_init(&barriers->iteration.counts, members * ONE_MEMBER);
    return barriers;
}

void barriers_destroy(struct run_barriers *barriers)
{
    if (barriers)
        munmap(barriers, sizeof(*barriers));
}

static void open_barrier(struct barrier *barrier)
{
    atomic_fetch_add(&barrier->round, 1);
    futex_wake(&barrier->round);
}

void barriers_stop(struct run_barriers *barriers)
{
    atomic_store(&barriers->stopped, true);
    futex_wake(&barriers->stopped);
    open_barrier(&barriers->run);
    open_barrier(&barriers->iteration);
}

/* When the barrier is full, every member is waiting, so nothing can race with this update. */
static void open_if_full(struct barrier *barrier, uint64_t counts)
{
    uint64_t waiting = counts % ONE_MEMBER;

    if (waiting == counts / ONE_MEMBER) {
        atomic_fetch_sub(&barrier->counts, waiting);
        open_barrier(barrier);
    }
}

bool barriers_wait(struct run_barriers *barriers, struct barrier *barrier)
{
    unsigned round = atomic_load(&barrier->round);
    int64_t arrived_ns = clock_now();
    struct spinner spinner = { 0 };

    open_if_full(barrier, atomic_fetch_add(&barrier->counts, 1) + 1);
    while (atomic_load(&barrier->round) == round && !barriers_stopped(barriers)) {
        int64_t now = clock_now();

        if (now - arrived_ns > POLL_NS || !spinner_pause(&spinner, now))
            futex_wait(&barrier->round, round, NEVER);
    }
    return !barriers_stopped(barriers);
}

void barrier_leave(struct barrier *barrier)
{
    open_if_full(barrier, atomic_fetch_sub(&barrier->counts, ONE_MEMBER) - ONE_MEMBER);
}

bool barriers_sleep_until(struct run_barriers *barriers, int64_t instant)
{
    while (!barriers_stopped(barriers) && clock_now() < instant)
        futex_wait(&barriers->stopped, false, instant);
    return !barriers_stopped(barriers);
}
