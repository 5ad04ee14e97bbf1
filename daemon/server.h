/*
 * The daemon's event loop. Handlers only change state and queue messages. After each batch of
 * handlers, the loop lets the arbiters act and then sends the queued messages, to workers first.
 */
#pragma once

#include "daemon/config/settings.h"

/* Serves until SIGINT, or until the last job has ended after SIGTERM. SIGHUP reloads. */
int server_run(struct settings *settings, struct reason *why);
