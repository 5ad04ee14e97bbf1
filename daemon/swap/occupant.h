/*
 * An occupant is a runner that takes part in swapping: a program that can be evicted, or any runner
 * that is asking for room. This file gives core/residency.c the figures on which it decides.
 */
#pragma once

#include "daemon/connection/client.h"
#include "daemon/sched/runner.h"

/* What a swappable program last reported. No size exceeds the size of the device. */
struct reported_memory {
    uint64_t movable_bytes, swapped_bytes, host_bytes, return_short_bytes;
    uint64_t heartbeat;
    struct reason unmovable; /* empty if the memory can be moved */
};

struct occupant {
    struct resident resident;
    struct runner *runner;
    struct client *reporter; /* the connection that takes orders; NULL unless it is swappable */
    struct client *asker;    /* the connection on which a program is asking for room, or NULL */
    bool paused;

    /* A worker sets this while it waits for room, and is then called every few milliseconds. */
    void (*ask_again)(struct runner *runner);

    /* These belong to eviction.c. */
    struct reported_memory reported;
    struct reported_memory before_order;
    uint64_t last_order, finished_order;
    uint64_t prepare_bytes, host_limit; /* as last sent */
    uint64_t charged_bytes;             /* to the tenant's pinned_memory */
    struct list waiters;
};

static inline struct occupant *occupant_of(const struct resident *resident)
{
    return container_of(resident, struct occupant, resident);
}

#define for_each_occupant(occupant, device)                                                        \
    list_for_each_safe (occupant, &(device)->residency.residents, struct occupant, resident.link)

/* Finds or creates the runner's occupant. Returns NULL when out of memory. */
struct occupant *occupant_get(struct runner *runner);

/* Frees the occupant, unless it is swappable or is asking for room. */
void occupant_put(struct occupant *occupant);

/* Brings the figures of all the device's residents up to date. */
void occupants_refresh(struct device *device, int64_t now);

/* Makes the event loop call evictions_run() in this turn. */
void occupant_note_change(const struct occupant *occupant);

struct room_reply {
    bool take, evicting, refused; /* as in the message Room */
};

struct room_reply occupant_ask(struct occupant *occupant, struct room_request request);
void occupant_stop_asking(struct occupant *occupant);

/* Host buffers that the program holds and that are not in use. */
static inline uint64_t spare_host_bytes(const struct reported_memory *memory)
{
    return memory->host_bytes - MIN(memory->swapped_bytes, memory->host_bytes);
}

/* How much more host memory the program may take, including what is reserved for it already. */
uint64_t occupant_host_room(const struct occupant *occupant);

/* Whether the program has yet to report the end of its last order. */
static inline bool occupant_has_order(const struct occupant *occupant)
{
    return occupant->finished_order < occupant->last_order;
}
