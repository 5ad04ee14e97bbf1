#include "base/spin.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define SHORTEST_YIELD_GAP_NS (1 * USEC)
#define LONGEST_YIELD_GAP_NS (64 * USEC)
#define SLOW_YIELD_NS (500 * USEC)
#define FIRST_BACK_OFF_NS (1 * MSEC)
#define LAST_BACK_OFF_NS (500 * MSEC)
#define SHORT_SLICE_NS (100 * USEC)

static void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/*
 * Suspends spinning for a while. One slow yield may be due to an interrupt, so the pause is short
 * at first, and grows only if slow yields recur.
 */
static void back_off(struct spinner *spinner, int64_t now)
{
    bool again = now - spinner->crowded_until_ns < MAX(spinner->back_off_ns, 20 * MSEC);

    spinner->back_off_ns =
        again ? CLAMP(8 * spinner->back_off_ns, FIRST_BACK_OFF_NS, LAST_BACK_OFF_NS)
              : FIRST_BACK_OFF_NS;
    spinner->crowded_until_ns = now + spinner->back_off_ns;
}

static bool was_switched_out(struct spinner *spinner)
{
    long before = spinner->switches;
    struct rusage usage;

    if (getrusage(RUSAGE_THREAD, &usage) < 0)
        return true;
    spinner->switches = usage.ru_nivcsw;
    return spinner->switches != before;
}

/* Other threads are always waiting for a shared CPU, so this yields without checking for them. */
static void pass_shared_cpu(struct spinner *spinner, int64_t now)
{
    sched_yield();
    spinner->yielded_ns = clock_now();
    if (spinner->yielded_ns - now > SLOW_YIELD_NS)
        back_off(spinner, spinner->yielded_ns);
}

void spinner_note_work(struct spinner *spinner, int64_t now)
{
    if (spinner->shares_cpu && now - spinner->yielded_ns >= SHARED_CPU_TURN_NS)
        pass_shared_cpu(spinner, now);
}

bool spinner_pause(struct spinner *spinner, int64_t now)
{
    bool shared;

    if (now < spinner->crowded_until_ns)
        return false;
    if (spinner->shares_cpu) {
        pass_shared_cpu(spinner, now);
        return true;
    }
    if (now - spinner->yielded_ns < spinner->yield_every_ns) {
        cpu_relax();
        return true;
    }
    sched_yield();
    shared = was_switched_out(spinner);
    spinner->yielded_ns = clock_now();
    spinner->yield_every_ns = CLAMP(shared ? 0 : spinner->yield_every_ns * 5 / 4,
                                    SHORTEST_YIELD_GAP_NS, LONGEST_YIELD_GAP_NS);
    if (shared && spinner->yielded_ns - now > SLOW_YIELD_NS)
        back_off(spinner, spinner->yielded_ns);
    return true;
}

void futex_wait(atomic_uint *word, unsigned expected, int64_t until)
{
    struct timespec instant = to_timespec(until);

    syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected, until == NEVER ? NULL : &instant, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void thread_prefer_latency(void)
{
    /* The first version of struct sched_attr, which glibc does not declare before 2.41. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = { 0 };

    prctl(PR_SET_TIMERSLACK, 1UL);
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime_ns = SHORT_SLICE_NS; /* Linux before 6.12 ignores this */
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
