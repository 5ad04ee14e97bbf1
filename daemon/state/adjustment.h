/*
 * An adjustment records what `set`, `pause` and `resume` did to a run, a queue or a tenant. It
 * applies to the run's later processes too, and adjustment_file.c carries it over a restart.
 */
#pragma once

#include "daemon/state/daemon.h"

enum {
    /* For each user. Beyond this, the adjustment that has been longest unused is discarded. */
    UNUSED_ADJUSTMENTS_MAX = 64,
};

enum subject_kind {
    SUBJECT_RUN,
    SUBJECT_QUEUE,
    SUBJECT_TENANT,
};

/* Identifies what was adjusted, in terms that stay the same when the daemon restarts. */
struct subject {
    enum subject_kind kind;
    char name[NAME_MAX_BYTES + 1]; /* a run's id, or the name of a queue or a tenant */

    /* The owner of a run or a queue. The uid still matches after a rule has renamed the tenant. */
    char tenant[NAME_MAX_BYTES + 1];
    uid_t uid;

    /* For a queue. */
    pid_t pid;
    uint64_t process_started;
    char device[NAME_MAX_BYTES + 1];
};

enum pause_order {
    PAUSE_UNSET,
    PAUSE_PAUSED,
    PAUSE_RESUMED, /* a queue goes on although its run is paused */
};

struct adjustment {
    struct list in_daemon;
    unsigned users;
    uint64_t saved_in; /* the number of the last write that copied it; see adjustment_file.c */
    struct subject subject;

    struct contract contract; /* only the terms in `given` count */
    term_bits given;
    term_bits by_admin; /* the given terms that need no permission from the owner's rule */
    enum pause_order pause;
};

/*
 * These return a reference. adjustment_find() returns NULL if there is no such adjustment, and
 * never gives one queue's adjustment to a second open queue. adjustment_new() returns an empty
 * adjustment, or NULL when out of memory.
 */
struct adjustment *adjustment_find(struct daemon *daemon, const struct subject *subject);
struct adjustment *adjustment_new(struct daemon *daemon, const struct subject *subject);

/* An adjustment is kept without references, unless it is empty. This accepts NULL. */
void adjustment_unref(struct daemon *daemon, struct adjustment *adjustment);

/* Returns no reference, or NULL. */
const struct adjustment *adjustment_of_tenant(const struct daemon *daemon, const char *name);
bool tenant_is_paused(const struct daemon *daemon, const char *name);

/* Whether some queue of this process has an adjustment, which is cheaper to ask than to find it. */
bool adjustments_name_pid(const struct daemon *daemon, pid_t pid);

/* Takes these terms from the contract. */
void adjustment_set(struct adjustment *adjustment, const struct contract *from, term_bits terms,
                    bool by_admin);
void adjustment_unset(struct adjustment *adjustment, term_bits terms);

static inline bool adjustment_is_empty(const struct adjustment *adjustment)
{
    return !adjustment->given && adjustment->pause == PAUSE_UNSET;
}

/* The terms that a run's processes have only once between them. */
term_bits terms_shared_in_run(void);
term_bits terms_needing_permission(void);

void adjustments_rename_tenant(struct daemon *daemon, const char *from, const char *to);
void adjustments_free_all(struct daemon *daemon);
