/*
 * The flight recorder: the most recent jobs, in memory of a fixed size. Readers come for what they
 * have not seen, a little at a time. Nothing waits for them; one that falls behind is told how many
 * jobs it has missed.
 */
#pragma once

#include "daemon/server/note.h"

struct request;

struct recorder {
    uint64_t bytes; /* what it was configured to hold when it was made */
    struct entry *entries;
    uint64_t capacity;
    uint64_t evicted, recorded; /* it holds the jobs between these counts */
    uint64_t note_bytes;
    struct list accounts;
    uint64_t replies;
};

/* A connection's place in it. Starts zeroed. */
struct reading {
    struct account *account; /* its tenant's, once it has begun */
    int64_t since_ns;
    uint64_t next;
    uint64_t own_passed; /* how many of its tenant's jobs come before that */
};

void recorder_add(const struct job *job);
void recorder_clear(struct recorder *recorder);

int handle_read_record(struct request *request);
