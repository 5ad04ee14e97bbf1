/*
 * A worker process: one tenant's context on one device. Its main thread is the runner, which
 * launches jobs; a service thread makes the driver calls that can take long.
 */
#pragma once

#include "daemon/link/link.h"

/* What a process started with WORKER_FLAG does instead of being the daemon. */
int worker_main(void);

/* The device that this process serves. Fixed before any other thread starts. */
struct worker_device {
    const struct backend *backend;
    struct device_info info;
};
extern struct worker_device device;

/* Both threads may call these. They end the process if the daemon has gone. */
void worker_send_report(const void *report, size_t size, int fd);
void worker_send_done(int result, uint64_t address, int fd, const struct reason *why);

/* Waits for an order, and gives its descriptor or -1. */
void worker_receive_order(struct order *order, int *fd);

/* Tells the daemon why, and exits. */
_Noreturn void worker_fault(const struct reason *why);
