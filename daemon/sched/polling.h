/*
 * Decides for which queues the daemon and their workers spin instead of sleeping. A queue with
 * busy_poll is always polled. Any other queue is polled for a while after it releases an urgent job
 * while lower work is running. The lower work keeps the daemon and the worker awake much of the
 * time anyway, so polling costs little, and it saves the next urgent job three wake-ups.
 */
#pragma once

#include "daemon/sched/queue.h"

/* Call this after the queue's terms have changed, or the queue has closed. */
void polling_update(struct queue *queue);

/* Call this when a hosted job of this priority is released. */
void polling_note_release(struct queue *queue, int32_t priority, int64_t now);

/* Ends automatic polling that has expired. Returns when to call again at the latest. */
int64_t polling_expire(struct daemon *daemon);
