#include "client/lab/scenario/barrier.h"

#include <stddef.h>
#include <sys/mman.h>

#include "base/spin.h"

#define ONE_MEMBER (UINT64_C(1) << 32)
#define POLL_NS (5 * MSEC) /* waking takes long enough to decide who is first on the device */

struct rally *rally_create(unsigned members)
{
    struct rally *rally =
        mmap(NULL, sizeof(*rally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (rally == MAP_FAILED)
        return NULL;
    atomic_init(&rally->run.counts, members * ONE_MEMBER);
    atomic_init(&rally->iteration.counts, members * ONE_MEMBER);
    return rally;
}

void rally_destroy(struct rally *rally)
{
    if (rally)
        munmap(rally, sizeof(*rally));
}

static void open_barrier(struct barrier *barrier)
{
    atomic_fetch_add(&barrier->round, 1);
    futex_wake(&barrier->round);
}

void rally_stop(struct rally *rally)
{
    atomic_store(&rally->stopped, true);
    futex_wake(&rally->stopped);
    open_barrier(&rally->run);
    open_barrier(&rally->iteration);
}

/* While all the members wait, none can change the counts. */
static void open_if_full(struct barrier *barrier, uint64_t counts)
{
    uint64_t waiting = counts % ONE_MEMBER;

    if (waiting == counts / ONE_MEMBER) {
        atomic_fetch_sub(&barrier->counts, waiting);
        open_barrier(barrier);
    }
}

bool rally_meet(struct rally *rally, struct barrier *barrier)
{
    unsigned round = atomic_load(&barrier->round);
    int64_t arrived_ns = clock_now();
    struct spinner spinner = { 0 };

    open_if_full(barrier, atomic_fetch_add(&barrier->counts, 1) + 1);
    while (atomic_load(&barrier->round) == round && !rally_is_stopped(rally)) {
        int64_t now = clock_now();

        if (now - arrived_ns > POLL_NS || !spinner_pause(&spinner, now))
            futex_wait(&barrier->round, round, NEVER);
    }
    return !rally_is_stopped(rally);
}

void barrier_leave(struct barrier *barrier)
{
    open_if_full(barrier, atomic_fetch_sub(&barrier->counts, ONE_MEMBER) - ONE_MEMBER);
}

bool rally_sleep_until(struct rally *rally, int64_t instant)
{
    while (!rally_is_stopped(rally) && clock_now() < instant)
        futex_wait(&rally->stopped, false, instant);
    return !rally_is_stopped(rally);
}
