#include "base/cpus.h"

#include <sched.h>
#include <unistd.h>

#include "base/util.h"

unsigned usable_cpus(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return (unsigned)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}
