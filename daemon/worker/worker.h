/*
 * A worker process: one tenant's context on one device. Its main thread is the runner, which
 * launches jobs; a service thread makes the driver calls that can take long.
 */
#pragma once

#include "daemon/link/link.h"

/* The entry point of a gpuarbd process that was started with WORKER_FLAG. */
int worker_main(void);

/* The device that this process serves. It is set before any other thread starts. */
struct worker_device {
    const struct backend *backend;
    struct device_info info;
};
extern struct worker_device device;

/* Both threads may call these functions, which end the process if the daemon has gone. */
void worker_send_report(const void *report, size_t size, int fd);
void worker_send_done(int result, uint64_t address, int fd, const struct reason *why);

/* Waits for an order. *fd is the descriptor that came with the order, or -1. */
void worker_receive_order(struct order *order, int *fd);

/* Sends the reason to the daemon, and exits. */
_Noreturn void worker_fault(const struct reason *why);
