/* What gpuarbctl and the library share to act on live runs, queues and tenants. */
#pragma once

#include "base/reason.h"
#include "proto/gpuarb.pb-c.h"

/* The target is an id, a name or a pattern. Either may be NULL. The request points to both. */
int adjust_choose(Gpuarb__Adjust *adjust, const char *target, const char *tenant,
                  struct reason *why);

/* Fails if the reply lacks a submessage that printing relies on. */
int adjust_check_result(const Gpuarb__Adjusted *result, struct reason *why);
