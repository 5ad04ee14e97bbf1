/* The flight recorder keeps the most recent jobs in a ring buffer of a fixed size. */
#pragma once

#include <assert.h>

#include "daemon/sched/job.h"

/* These are in the same order as their columns in proto/recording.h. */
enum entry_note {
    NOTE_QUEUE,
    NOTE_HOLDER,
    NOTE_STEPS,
    NOTE_CUS,
    NOTE_AFTER,
    NOTE_LABEL,
    ENTRY_NOTES,
};

struct recorder_entry {
    struct note *notes[ENTRY_NOTES];
    uint64_t id, number, holder;
    int64_t release_ns, grant_ns, start_ns, end_ns, deadline_ns;
    int64_t used_ns, longest_ns, held_ns, gaps_ns;
    uint32_t launches;
    int8_t priority;
    uint8_t outcome, flags;
};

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

static inline struct recorder_entry *recorder_entry_at(const struct recorder *recorder,
                                                       uint64_t count)
{
    return &recorder->entries[count % recorder->capacity];
}

static inline struct record_account *account_of(const struct recorder_entry *entry)
{
    assert(entry->notes[NOTE_QUEUE]);
    return entry->notes[NOTE_QUEUE]->account;
}

/*
 * Clients read the flight recorder's new entries, a few at a time. The recorder never waits for a
 * reader: a client that falls behind is told how many jobs it has missed.
 */
request_handler reading_handle_request;
