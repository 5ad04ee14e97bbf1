/* The layout of the flight recorder's entries, which recorder.c writes and reading.c reads. */
#pragma once

#include <assert.h>

#include "daemon/admin/recorder.h"

/* These are in the same order as their columns in proto/recording.h. */
enum entry_note {
    NOTE_QUEUE,
    NOTE_HOLDER,
    NOTE_STEPS,
    NOTE_CUS,
    NOTE_AFTER,
    ENTRY_NOTES,
};

struct recorder_entry {
    struct note *notes[ENTRY_NOTES];
    uint64_t id, number, holder;
    int64_t release_ns, grant_ns, start_ns, end_ns, deadline_ns;
    int64_t used_ns, longest_ns, held_ns;
    uint32_t launches;
    int8_t priority;
    uint8_t outcome, flags;
};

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
