/* Configures the vendor's runtime for a program that `gpuarbctl run` is about to start. */
#pragma once

#include "client/ctl/contract.h"

/* Removes from the environment what an enclosing `gpuarbctl run` set for the driver. */
void platform_leave_outer_run(void);

/* Under MPS, a negative priority also lowers the program's kernels in hardware. */
void platform_set_priority(int32_t priority);

/*
 * If the contract asks for CUs, sets the environment variables that confine the program to them,
 * and marks the contract as confined. Fails if the platform cannot do that. The daemon is contacted
 * only if the contract asks for CUs. socket may be NULL.
 */
int platform_confine(struct parsed_contract *parsed, const char *socket, struct reason *why);

/*
 * Call this once the confined contract is in the environment. On AMD the mask applies to every GPU
 * that the program can see, so this makes the run hold its CUs on each of them.
 */
int platform_hold_cus(const struct parsed_contract *parsed, const char *socket, struct reason *why);

/* Fails if the machine's GPUs are all AMD's. It asks the daemon, or else looks at device files. */
int platform_check_swapping(const char *socket, struct reason *why);
