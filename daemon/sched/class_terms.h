/* What a queue takes from its client's class, when the queue opens and after a reload. */
#pragma once

#include "daemon/sched/queue.h"

/* The terms that the class supplies to this queue unless somebody has chosen them. */
term_bits queue_class_defaults(const struct queue *queue);

/*
 * Puts an admitted queue under the cap and the budget of its client's class, and takes it from
 * under those of any other class. This sets the queue's warning if it can do so only in part.
 */
void queue_join_class(struct queue *queue);

/* Brings an open queue's terms and its class's group into line with a new configuration. */
void queue_follow_class(struct queue *queue);
