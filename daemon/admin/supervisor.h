/* Notifications to systemd. These functions do nothing unless systemd started the daemon. */
#pragma once

#include "daemon/state/daemon.h"

void supervisor_starting(const struct daemon *daemon);

/* Reports that the daemon is ready, and starts the timer that feeds systemd's watchdog. */
void supervisor_started(struct daemon *daemon, uv_timer_t *watchdog);

void supervisor_reloading(const struct daemon *daemon);
void supervisor_ready(const struct daemon *daemon);
void supervisor_stopping(const struct daemon *daemon);
