/* The flight recorder keeps the most recent jobs in a ring buffer of a fixed size. */
#pragma once

#include "daemon/sched/job.h"

struct recorder {
    struct job_observer observer;
    uint64_t bytes; /* the configured size when the entries were mapped */
    struct recorder_entry *entries;
    uint64_t capacity;
    uint64_t evicted, recorded; /* running counts; the entries between them are in the ring */
    uint64_t note_bytes;
    struct list accounts;
    uint64_t replies;
};

void recorder_init(struct recorder *recorder, struct daemon *daemon);

static inline struct recorder *recorder_of(const struct daemon *daemon)
{
    return container_of(daemon->observer, struct recorder, observer);
}

/* First resizes the recorder, and so empties it, if a reload has changed its configured size. */
bool recorder_is_on(struct daemon *daemon);
void recorder_clear(struct recorder *recorder);
