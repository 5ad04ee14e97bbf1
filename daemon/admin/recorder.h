/* The flight recorder: the most recent jobs, in memory of a fixed size. */
#pragma once

#include "daemon/sched/job.h"

struct recorder {
    struct job_observer observer;
    uint64_t bytes; /* what it was configured to hold when it was made */
    struct recorder_entry *entries;
    uint64_t capacity;
    uint64_t evicted, recorded; /* it holds the jobs between these counts */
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
