/*
 * usage.c measures the GPU time of a gate queue's job, and reports it to the daemon. These are the
 * functions that only queue.c and streak.c call; queue.h declares the others. All need the gate's
 * lock.
 */
#pragma once

#include "client/gate/queue.h"

/* Adds the time since the last call to the job's usage, if the job had work in flight. */
void gate_queue_meter(struct gate_queue *queue, int64_t now);

/* Counts the idle time before a launch that is about to go. */
void gate_queue_count_gap(struct gate_queue *queue, int64_t cost_ns, bool has_waited, int64_t now);
void gate_queue_publish_gaps(struct gate_queue *queue);

/* Does for a launch from a streak's log what gate_queue_charge() would have done at the time. */
void gate_queue_count_logged(struct gate_queue *queue, struct work_key key, int64_t at_ns);

/* Reports all of the job's usage and gaps, however little has built up. */
void gate_queue_report_usage(struct gate_queue *queue);
