/* Where a run takes place: on the daemon that is running if it suits, else on a private one. */
#pragma once

#include "client/ctl/private_daemon.h"
#include "client/lab/replay/live_run.h"

struct daemon_traits {
    char policy[16];
    char backend[16];
};

/* Set the first three members, and leave the rest zero. */
struct venue {
    const char *socket; /* NULL: the usual places */
    struct daemon_settings settings;
    bool always_private;

    struct daemon_traits running;     /* empty if no daemon is running */
    struct calibrations calibrations; /* one for each device that was met, kept from run to run */
};

/* Looks for a running daemon. One that the user named must answer. */
int venue_open(struct venue *venue, const struct trace *trace, struct reason *why);
void venue_close(struct venue *venue);

/* Calibrates where needed and plays. policy may be NULL, for whichever the daemon has. */
int venue_play(struct venue *venue, const char *policy, const struct replay_plan *plan,
               struct run *run, struct reason *why);
