/*
 * The daemon's side of the kernel module. A process that takes its locks becomes a client, under
 * its own tenant, with no socket. Without the module this does nothing.
 */
#pragma once

#include <uv.h>

#include "base/map.h"
#include "daemon/config/lock_targets.h"

struct daemon;

struct shim {
    struct daemon *daemon;
    int control; /* -1 until it is attached */
    uv_poll_t poll;
    int dev_watch; /* meanwhile: inotify, for the module's arrival */
    uv_poll_t dev_poll;

    struct lock_target places[SHIM_LOCKS];
    unsigned place_of[SHIM_LOCKS]; /* locks for the same CUs share the first one's place */
    struct map callers;            /* by the module's id */
};

/* Only the system's daemon attaches, or one whose configuration has "locks". */
int shim_open(struct shim *shim, struct daemon *daemon, const char *socket_path,
              struct reason *why);

/* Whoever waits for a lock goes ahead. The struct must outlive the loop's next run. */
void shim_close(struct shim *shim);

/* Ends the waits for these tickets, where they are not 0. */
void shim_answer(const struct shim *shim, const __u64 tickets[SHIM_LOCKS], int result);
bool shim_is_running(const struct shim *shim, __u64 process);
