/*
 * Which queues the daemon and their workers spin for: those with busy_poll, and for a while those
 * whose urgent job has found lower work on the device. That work keeps both awake much of the
 * time, so the rest costs little, and saves the urgent job three wake-ups.
 */
#pragma once

#include "daemon/sched/queue.h"

/* After its terms have changed, or it has closed. */
void polling_update(struct queue *queue);

/* A hosted job of this priority is being released. */
void polling_note_release(struct queue *queue, int32_t priority, int64_t now);

/* Returns when to call again at the latest. */
int64_t polling_expire(struct daemon *daemon);
