/*
 * A note is data that many of the flight recorder's entries share, such as a description of their
 * queue or their steps. A note is encoded once and reference counted, so it can outlive what it
 * describes.
 */
#pragma once

#include "base/list.h"
#include "core/cu_set.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"

/* The flight recorder's counts for one tenant. They can outlive the tenant's connections. */
struct record_account {
    struct list in_recorder;
    unsigned refs;
    uint64_t recorded, evicted; /* running counts of the tenant's entries */
    char name[NAME_MAX_BYTES + 1];
};

struct note {
    unsigned refs;
    unsigned uses; /* how many of the references belong to the recorder's entries */
    struct record_account *account; /* NULL unless the note describes a queue */
    /*
     * The serial number of the last reply that included the note; place is its index there, from 1.
     */
    uint64_t reply;
    int64_t place;
    size_t size;
    uint8_t data[];
};

/* A cache of the notes that a queue's next job will probably need again. It starts zeroed. */
struct recent_notes {
    struct note *queue, *steps, *cus;
    struct cu_set granted;
};

/* Returns a reference, or NULL when out of memory. */
struct record_account *record_account_for(struct list *accounts, const char *name);
void record_account_unref(struct record_account *account);

/* Returns a reference, or NULL when out of memory. */
struct note *note_encode(const Gpuarb__Note *message);

/* These accept NULL. */
struct note *note_ref(struct note *note);
void note_unref(struct note *note);

/* Empties the cache, for a queue whose terms have changed or that is being destroyed. */
void notes_forget(struct recent_notes *recent);
