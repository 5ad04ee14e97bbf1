/* Finds out how many CPUs this process can use. */
#pragma once

/* Returns the number of CPUs in the calling thread's affinity mask. */
unsigned usable_cpus(void);
