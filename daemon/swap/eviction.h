/*
 * Sends swappable programs their orders, follows their reports, and charges their host buffers to
 * their tenants. A program may report anything, so no eviction can last for ever.
 */
#pragma once

#include "daemon/swap/occupant.h"

/* Somebody who has asked for all of a program's memory to be moved out. */
struct eviction_waiter {
    struct list in_occupant;
    bool ordered;
    uint64_t moved_bytes;

    /* Called once, and never from eviction_request(). The failure is empty on success. */
    void (*ended)(struct eviction_waiter *waiter, const struct occupant *occupant,
                  const char *failure);
};

/* The occupant must have a reporter. */
void eviction_request(struct occupant *occupant, struct eviction_waiter *waiter);

void eviction_take_report(struct occupant *occupant, const Gpuarb__ResidencyReport *report);

/* Ends the occupant's eviction, refunds its host memory, and clears its reporter. */
void eviction_lose_reporter(struct occupant *occupant);

/* The event loop calls this in each turn, and wakes by daemon->evictions_due_ns to call it. */
void evictions_run(struct daemon *daemon);
