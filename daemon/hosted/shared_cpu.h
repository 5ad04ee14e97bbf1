/*
 * Pins the event loop and the workers' runner threads to one CPU while core/cpu_sharing.h says so.
 * That CPU is the one on which the kernel last put the event loop.
 */
#pragma once

#include "daemon/state/daemon.h"

/* Call this before the event loop's first turn. */
void shared_cpu_init(struct daemon *daemon);

/* Call this after each turn of the event loop. A sleep is not part of any turn. */
void shared_cpu_note_turn(struct daemon *daemon, int64_t began_ns, bool has_more_work, int64_t now);

/* Call this before the event loop sleeps. It ends the sharing if no worker has jobs. */
void shared_cpu_note_sleep(struct daemon *daemon);
