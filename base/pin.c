#include "base/pin.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/spin.h"
#include "base/thread.h"

static struct {
    int cpu;
    bool has_watchdog;

    /* These are shared with the watchdog. */
    atomic_uint is_pinned;
    atomic_bool is_patient;
    pthread_mutex_t lock; /* guards the two masks */
    cpu_set_t pinned, former;
    clockid_t cpu_clock; /* the main thread's */
} pin = { .cpu = NO_CPU, .lock = PTHREAD_MUTEX_INITIALIZER };

/* The mask is empty if it cannot be read. */
static cpu_set_t get_mask(void)
{
    cpu_set_t mask;

    CPU_ZERO(&mask);
    sched_getaffinity(getpid(), sizeof(mask), &mask);
    return mask;
}

static bool set_mask(const cpu_set_t *mask)
{
    return sched_setaffinity(getpid(), sizeof(*mask), mask) == 0;
}

static bool has_mask(const cpu_set_t *mask)
{
    cpu_set_t current = get_mask();

    return CPU_EQUAL(&current, mask);
}

/*
 * The kernel remembers the last mask that was set, and reports only its part that is online and in
 * the cpuset. Setting the reported mask again would shut the thread out of CPUs that are added
 * later. So if the thread has all that it can get, this sets and returns a full mask instead.
 */
static cpu_set_t renew_mask(void)
{
    cpu_set_t current = get_mask(), full;

    memset(&full, 0xff, sizeof(full));
    if (CPU_COUNT(&current) && set_mask(&full) && has_mask(&current))
        return full;
    set_mask(&current);
    return current;
}

/* The watchdog */

static int64_t cpu_time_used(void)
{
    struct timespec used = { 0 };

    clock_gettime(pin.cpu_clock, &used);
    return used.tv_sec * SEC + used.tv_nsec;
}

static bool is_runnable(void)
{
    char stat[64];
    const char *after_name =
        strrchr(attribute_read(stat, sizeof(stat), "/proc/self/task/%d/stat", getpid()), ')');

    return after_name && strncmp(after_name, ") R", 3) == 0;
}

/* The kernel's load balancer then moves the thread, and thread_pin() notices that. */
static void lift_pin(void)
{
    pthread_mutex_lock(&pin.lock);
    if (has_mask(&pin.pinned))
        set_mask(&pin.former);
    pthread_mutex_unlock(&pin.lock);
}

static _Noreturn void *watch_for_starvation(void *unused)
{
    int64_t used_ns = 0;
    bool was_runnable = false;

    (void)unused;
    pthread_setname_np(pthread_self(), "pin-watchdog");
    for (;;) {
        int64_t before_ns = used_ns;

        futex_wait(&pin.is_pinned, false, NEVER);
        used_ns = cpu_time_used();
        if (was_runnable && used_ns == before_ns && pin.is_pinned)
            lift_pin();
        was_runnable = is_runnable();
        sleep_until(clock_now() + (pin.is_patient ? PATIENT_PIN_STARVATION_NS : PIN_STARVATION_NS));
    }
}

static bool start_watchdog(void)
{
    pthread_t thread;

    if (!pin.has_watchdog && pthread_getcpuclockid(pthread_self(), &pin.cpu_clock) == 0)
        pin.has_watchdog = background_thread_start(&thread, watch_for_starvation, NULL) == 0 &&
                           pthread_detach(thread) == 0;
    return pin.has_watchdog;
}

/* Pinning */

static bool is_real_time(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

static bool may_use(int cpu)
{
    cpu_set_t allowed = get_mask();

    return CPU_ISSET((size_t)cpu, &allowed);
}

/* The new CPU may be taken already, so the watchdog is woken before the move. */
static bool confine(const cpu_set_t *mask, const cpu_set_t *former)
{
    pthread_mutex_lock(&pin.lock);
    pin.pinned = *mask;
    pin.former = *former;
    pthread_mutex_unlock(&pin.lock);
    pin.is_pinned = true;
    futex_wake(&pin.is_pinned);
    return set_mask(mask);
}

static bool try_to_pin(int cpu)
{
    cpu_set_t former, only;

    if (is_real_time() || !may_use(cpu) || !start_watchdog())
        return false;
    former = renew_mask();
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    pin.cpu = cpu;
    return confine(&only, &former);
}

/* If a thread's only CPU goes offline or leaves the cpuset, the kernel gives it all the others. */
static bool has_lost_pinned_cpu(void)
{
    cpu_set_t mask = renew_mask();

    return CPU_COUNT(&mask) == CPU_SETSIZE && !may_use(pin.cpu);
}

/* An administrator may have given the thread other CPUs meanwhile, and those then stay. */
static void unpin(void)
{
    if (pin.cpu == NO_CPU)
        return;
    if (has_mask(&pin.pinned) || has_lost_pinned_cpu())
        set_mask(&pin.former);
    pin.is_pinned = false;
    pin.cpu = NO_CPU;
}

bool thread_pin(int cpu)
{
    bool is_there;

    if (cpu == pin.cpu) {
        is_there = cpu != NO_CPU && sched_getcpu() == cpu;
    } else {
        unpin();
        is_there = cpu != NO_CPU && try_to_pin(cpu);
    }
    if (!is_there)
        unpin();
    return is_there;
}

int thread_pinned_cpu(void)
{
    return pin.cpu;
}

void thread_pin_set_patient(bool patient)
{
    pin.is_patient = patient;
}

void thread_leave_pinned_cpu(void)
{
    cpu_set_t former, others;
    int cpu = pin.cpu;

    if (cpu == NO_CPU)
        return;
    unpin();
    former = renew_mask();
    others = get_mask();
    CPU_CLR((size_t)cpu, &others);
    confine(&others, &former);
    set_mask(&former);
    pin.is_pinned = false;
}
