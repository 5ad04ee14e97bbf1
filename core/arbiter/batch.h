/*
 * Many releases at one instant, for an arbiter that has no work_limit. Each release could pass a
 * better rank down the same long chain of prerequisites. In a batch, only the last release's rank
 * goes the whole way. Do not call arbiter_next() during a batch.
 */
#pragma once

#include "core/arbiter/arbiter.h"

void arbiter_begin_batch(struct arbiter *arbiter);
void arbiter_end_batch(struct arbiter *arbiter);
