#include "base/cpus.h"

#include <sched.h>
#include <unistd.h>

#include "base/util.h"

static _Thread_local struct {
    int cpu;
    cpu_set_t former;
} pin = { .cpu = NO_CPU };

unsigned usable_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

static cpu_set_t only(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    return set;
}

/* An administrator may have given the thread other CPUs meanwhile, and those then stay. */
static void unpin(void)
{
    cpu_set_t pinned = only(pin.cpu), current;

    if (sched_getaffinity(0, sizeof(current), &current) == 0 && CPU_EQUAL(&current, &pinned))
        sched_setaffinity(0, sizeof(pin.former), &pin.former);
}

void thread_pin(int cpu)
{
    cpu_set_t wanted;

    if (cpu == pin.cpu)
        return;
    if (pin.cpu != NO_CPU)
        unpin();
    pin.cpu = cpu;
    if (cpu == NO_CPU || sched_getaffinity(0, sizeof(pin.former), &pin.former) < 0)
        return;
    wanted = only(cpu);
    CPU_AND(&wanted, &wanted, &pin.former);
    sched_setaffinity(0, sizeof(wanted), &wanted);
}

int thread_pinned_cpu(void)
{
    return pin.cpu;
}

void thread_leave_pinned_cpu(void)
{
    cpu_set_t allowed, others;
    int cpu = pin.cpu;

    thread_pin(NO_CPU);
    if (cpu == NO_CPU || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return;
    others = allowed;
    CPU_CLR((size_t)cpu, &others);
    sched_setaffinity(0, sizeof(others), &others);
    sched_setaffinity(0, sizeof(allowed), &allowed);
}
