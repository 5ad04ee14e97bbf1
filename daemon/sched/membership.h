/* What a queue takes from its run, and from the adjustments of itself, its run and its tenant. */
#pragma once

#include "daemon/sched/queue.h"

/* Whether the queue's shared terms are those of its run, as for the gate's queues. */
static inline bool queue_stands_for_run(const struct queue *queue)
{
    return queue->object.client->run && queue->terms.runner == GPUARB__RUNNER__RUNNER_GATE;
}

/* Sets a new queue's terms from the client's contract and environment, its class, and the
 * adjustments that apply. */
int queue_take_terms(struct queue *queue, const Gpuarb__Contract *asked, struct reason *why);

/* Returns the part of these terms that the arbiter is to apply to the queue by itself. */
struct contract queue_own_terms(const struct queue *queue, const struct terms *terms);

/* Call the first before the arbiter admits the queue, and the second afterwards. */
int queue_find_group(struct queue *queue, struct reason *why);
void queue_note_admitted(struct queue *queue);

/* Makes an admitted queue a member of the minimum of its client's class, if there is one. */
void queue_join_minimum(struct queue *queue);

/* Pauses or resumes the queue, as the adjustments now say. */
void queue_update_pause(struct queue *queue);

/* Returns the queue's adjustment, which this creates if necessary, or NULL when out of memory. */
struct adjustment *queue_adjustment(struct queue *queue);

/* Call this when the queue closes. */
void queue_drop_adjustment(struct queue *queue);
