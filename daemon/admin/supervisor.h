/* What systemd is told. Without it these do nothing. */
#pragma once

#include "daemon/state/daemon.h"

void supervisor_starting(const struct daemon *daemon);

/* Ready for the first time. From now on the loop itself feeds the watchdog. */
void supervisor_started(struct daemon *daemon, uv_timer_t *watchdog);

void supervisor_reloading(const struct daemon *daemon);
void supervisor_ready(const struct daemon *daemon);
void supervisor_stopping(const struct daemon *daemon);
