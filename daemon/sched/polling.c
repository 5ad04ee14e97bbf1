#include "daemon/sched/polling.h"

#include "base/spin.h"

void polling_update(struct queue *queue)
{
    struct object *object = &queue->object;
    bool was = queue->polled;
    unsigned change;

    if (queue->closed)
        list_remove(&queue->in_auto_polled);
    queue->polled =
        !queue->closed && (queue->terms.contract.busy_poll || list_linked(&queue->in_auto_polled));
    change = (unsigned)(queue->polled - was);
    object->client->polled_queues += change;
    object->client->daemon->polled_queues += change;
    if (change) {
        queue->runner->polled_queues += change;
        queue->runner->ops->configure(queue->runner);
    }
}

void polling_note_release(struct queue *queue, int32_t priority, int64_t now)
{
    struct client *client = queue->object.client;
    struct daemon *daemon = client->daemon;

    if (priority <= 0 || !daemon->config->auto_poll || queue->terms.contract.busy_poll ||
        !(client->rule->allows[TERM_BUSY_POLL] || client->administers) ||
        !arbiter_runs_lower(&queue->device->arbiter, priority))
        return;
    queue->auto_polled_until_ns = now + AUTO_POLL_NS;
    list_move_to_end(&daemon->auto_polled, &queue->in_auto_polled);
    if (queue->polled)
        return;
    polling_update(queue);
    if (client->rings.memory)
        ring_pair_populate(&client->rings);
}

int64_t polling_expire(struct daemon *daemon)
{
    struct queue *oldest;

    while ((oldest = list_first(&daemon->auto_polled, struct queue, in_auto_polled))) {
        if (clock_now() < oldest->auto_polled_until_ns)
            return oldest->auto_polled_until_ns;
        list_remove(&oldest->in_auto_polled);
        polling_update(oldest);
    }
    return NEVER;
}
