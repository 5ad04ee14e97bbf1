/* What systemd is told. Without it these do nothing. */
#pragma once

#include "daemon/server.h"

void supervisor_starting(const struct server *server);

/* Ready for the first time. From now on the loop itself feeds the watchdog. */
void supervisor_started(struct server *server);

void supervisor_reloading(const struct server *server);
void supervisor_ready(const struct server *server);
void supervisor_stopping(const struct server *server);
