/* The flight recorder: the most recent jobs, in memory of a fixed size. */
#pragma once

#include "daemon/admin/note.h"

struct daemon;

struct recorder {
    uint64_t bytes; /* what it was configured to hold when it was made */
    struct recorder_entry *entries;
    uint64_t capacity;
    uint64_t evicted, recorded; /* it holds the jobs between these counts */
    uint64_t note_bytes;
    struct list accounts;
    uint64_t replies;
};

/* A connection's place in it. Starts zeroed. */
struct record_cursor {
    struct record_account *account; /* its tenant's, once it has begun */
    int64_t since_ns;
    uint64_t next;
    uint64_t own_passed; /* how many of its tenant's jobs come before that */
};

/* How far a job has got. */
struct job_progress {
    int64_t until_ns, used_ns, held_ns;
};

/* It follows the configuration, which a reload can change. */
bool recorder_is_on(struct daemon *daemon);
void recorder_clear(struct recorder *recorder);

/* For a job that has ended. */
void recorder_add(const struct job *job);

/* A program under the gate may be one job all its life, which is then recorded in instalments. */
void recorder_look_in(struct job *job);
