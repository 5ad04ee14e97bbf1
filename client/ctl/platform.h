/* What the GPU's own software can do for a program that `gpuarbctl run` is about to start. */
#pragma once

#include "client/ctl/contract.h"

/* Under MPS, a negative priority also lowers the program's kernels in hardware. */
void platform_set_priority(int32_t priority);

/*
 * If the contract asks for CUs, sets the environment that keeps the program to them, and amends the
 * contract to say so; or refuses. Only then does it ask the daemon anything. socket may be NULL.
 */
int platform_confine(struct parsed_contract *parsed, const char *socket, struct reason *why);
