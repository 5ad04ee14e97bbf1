/* Starts worker processes. */
#pragma once

#include <uv.h>

#include "daemon/link.h"

/*
 * Runs this executable again as a worker, which inherits nothing but its socket and the log.
 * Returns our end of the socket. After an error the handle is closing, with on_failed to come.
 */
int spawn_worker(uv_loop_t *loop, uv_process_t *process, uv_exit_cb on_exit, uv_close_cb on_failed,
                 struct reason *why);
