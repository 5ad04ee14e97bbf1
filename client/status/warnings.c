/* The warnings that status shows for a queue. */
#include <inttypes.h>

#include "base/units.h"
#include "client/status/figures.h"

bool status_blocking_note(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                          struct reason *note)
{
    if (queue->preemptible || queue->longest_launch_ns <= status->max_blocking_ns)
        return false;
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *other = status->queues[i];

        if (other != queue && other->asked->budget_ns &&
            other->granted->device == queue->granted->device) {
            reason_set(note,
                       "a launch took %s, over max_blocking (%s), and can make the reservation of "
                       "%s late: shorten or slice it",
                       format_duration(queue->longest_launch_ns).text,
                       format_duration(status->max_blocking_ns).text, other->asked->name);
            return true;
        }
    }
    return false;
}

static void note_unpaced(const Gpuarb__GateStatus *gate, struct reason *note)
{
    reason_set(note, "the gate cannot pace these calls, so higher work may wait for them:");
    for (size_t i = 0; i < gate->n_unpaced; i++) {
        uint64_t calls = gate->unpaced[i]->count;

        reason_set(note, "%s%s %s (%" PRIu64 " call%s)", note->text, i ? "," : "",
                   gate->unpaced[i]->name, calls, calls == 1 ? "" : "s");
    }
}

size_t status_warnings(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                       struct reason warnings[QUEUE_WARNINGS_MAX])
{
    size_t count = 0;

    if (*queue->granted->warning)
        reason_set(&warnings[count++], "%s", queue->granted->warning);
    if (status_blocking_note(status, queue, &warnings[count]))
        count++;
    if (queue->gate && *queue->gate->warning)
        reason_set(&warnings[count++], "%s", queue->gate->warning);
    if (queue->gate && queue->gate->n_unpaced)
        note_unpaced(queue->gate, &warnings[count++]);
    return count;
}
