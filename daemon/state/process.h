/* Starts worker processes, and keeps descriptors in reserve for that. */
#pragma once

#include <uv.h>

#include "daemon/link/link.h"
#include "proto/packet.h"

/*
 * Runs this executable again as a worker, which inherits nothing but its socket and the log.
 * Returns our end of the socket. After an error the handle is closing, with on_failed to come.
 */
int process_spawn_worker(uv_loop_t *loop, uv_process_t *process, uv_exit_cb on_exit,
                         uv_close_cb on_failed, struct reason *why);

/* The last few descriptors are kept for starting workers: one of them must not be held for long. */
bool process_fd_is_reserved(int fd);

/* Whether a packet's descriptors were lost, or must be given up, because there are too few. */
bool process_fds_ran_out(const struct packet_fds *fds);

#define OUT_OF_DESCRIPTORS "gpuarbd is out of descriptors"
