/*
 * A tenant's queues in one class share that class's cap, budget and memory, whether or not they are
 * also in runs. The daemon keeps that state in a hidden run, so that the debts outlive short-lived
 * processes as those of any run do.
 */
#pragma once

#include "daemon/state/run.h"

/* Returns a reference to the tenant's hidden run for the class, or NULL when out of memory. */
struct tenant_run *class_run_get(struct tenant *tenant, const struct service_class *service_class);

/*
 * Opens the run's group on that device, or amends it, with the class's terms. If the class's budget
 * does not fit, the group goes without it. On success, *why holds a warning or empty text.
 */
int class_run_follow(struct tenant_run *run, const struct service_class *service_class,
                     size_t device, struct reason *why);
