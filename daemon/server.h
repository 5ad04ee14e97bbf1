/*
 * The daemon's event loop. Handlers only change state and queue messages. After each batch of
 * handlers, the loop lets the arbiters act and then sends the queued messages, to workers first.
 */
#pragma once

#include "daemon/config/settings.h"

/*
 * Serves until SIGINT, until the last job has ended after SIGTERM, or until a restart is due.
 * SIGHUP reloads. argv is the command line for a restart, or NULL to refuse restarts. A service is
 * restarted by its manager, which also applies a changed unit, and for that this returns the exit
 * status EXIT_RESTART. Any other daemon executes the next one.
 */
int server_run(struct settings *settings, char **argv, struct reason *why);
