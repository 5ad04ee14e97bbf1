/*
 * Divides a device's hardware queues among its workers, where all processes draw on one small
 * supply, as on AMD GPUs.
 *
 * Every worker takes stream_overhead queues. Those include the priority queues, which are enough
 * for a worker that runs one unmasked job at a time, as most processes do. The remaining hardware
 * queues are divided equally among the workers that need more.
 */
#pragma once

#include "daemon/hosted/worker.h"

/* Sets max_streams for each of the device's workers. Call this when a worker comes or goes. */
void stream_budget_divide(struct daemon *daemon, const struct device *device);

/* These give the worker a share if a queue's terms, or a job's CU mask, call for more queues. */
void stream_budget_note_terms(const struct queue *queue);
void stream_budget_note_need(struct worker *worker);

/* The hardware queues that the device's workers may use together; 0 if it has no budget. */
unsigned stream_budget_wanted(struct daemon *daemon, const struct device *device);
