/*
 * What recorded jobs have in common, such as their queue or their steps: encoded once, shared, and
 * able to outlive what it describes.
 */
#pragma once

#include "base/list.h"
#include "core/cu_set.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"

/* A tenant as the recorder knows it, which may be for longer than the tenant is connected. */
struct record_account {
    struct list in_recorder;
    unsigned refs;
    uint64_t recorded, evicted; /* jobs */
    char name[NAME_MAX_BYTES + 1];
};

struct note {
    unsigned refs;
    unsigned uses;                  /* by the recorder's entries */
    struct record_account *account; /* of a queue's note */
    uint64_t reply;                 /* the last that it went in, and its place there */
    int64_t place;
    size_t size;
    uint8_t data[];
};

/* The notes that a queue's next job will probably want again. Starts zeroed. */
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

/* For a queue that has changed or is going. */
void notes_forget(struct recent_notes *recent);
