#include "client/lab/explain/target.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/ctl/status.h"
#include "client/lab/trace/namesakes.h"

/* A recording cuts a long name to at least this many bytes before it adds a suffix. */
#define CUT_STEM_BYTES (TRACE_STEM_MAX - 3)

bool target_is_id(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

static bool may_be_namesakes(const char *a, const char *b)
{
    size_t first = namesakes_stem_length(a), second = namesakes_stem_length(b);

    return (first == second || MIN(first, second) >= CUT_STEM_BYTES) &&
           memcmp(a, b, MIN(first, second)) == 0;
}

/* Whether the queue's name may also mean a queue that is not a restart of it. */
static bool is_ambiguous(const struct trace *trace, const struct trace_queue *queue)
{
    bool *restarts = namesakes_mark_restarts(trace, queue), ambiguous = !restarts;

    for (size_t i = 0; !ambiguous && i < trace->queue_count; i++)
        ambiguous = !restarts[i] && may_be_namesakes(queue->name, trace->queues[i].name);
    free(restarts);
    return ambiguous;
}

/* Returns NULL if the queue has closed. */
static const Gpuarb__QueueStatus *find_open(const Gpuarb__Status *status, uint64_t id)
{
    struct reason unused;

    for (size_t i = 0; i < status->n_queues; i++)
        if (status_check_queue(status->queues[i], &unused) == 0 &&
            status->queues[i]->granted->queue == id)
            return status->queues[i];
    return NULL;
}

/* Whether `set` would find any run or queue by this name, other than `own` and a run of it alone.
 */
static bool names_another(const Gpuarb__Status *status, const char *name,
                          const Gpuarb__QueueStatus *own)
{
    for (size_t i = 0; i < status->n_queues; i++) {
        const Gpuarb__QueueStatus *queue = status->queues[i];

        if (queue != own && queue->asked && strcmp(queue->asked->name, name) == 0)
            return true;
    }
    for (size_t i = 0; i < status->n_runs; i++) {
        const Gpuarb__RunStatus *run = status->runs[i];

        if (run->contract && strcmp(run->contract->name, name) == 0 &&
            !(own && own->run == run->id && run->queues == 1))
            return true;
    }
    return false;
}

/* `set` takes a number for an id, and a name that nothing has for a pattern. */
static bool is_only_a_name(const char *word)
{
    return !target_is_id(word) && !strpbrk(word, "*?[");
}

struct target target_of(const struct trace *trace, size_t queue, const Gpuarb__Status *status)
{
    const struct trace_queue *traced = &trace->queues[queue];
    const Gpuarb__QueueStatus *own = status ? find_open(status, traced->daemon_id) : NULL;
    const char *name = own ? own->asked->name : namesakes_first(trace, traced)->name;
    struct target target = { "" };

    if (is_only_a_name(name) && !(status && names_another(status, name, own)) &&
        (own || !trace->header.origin || !is_ambiguous(trace, traced)))
        snprintf(target.word, sizeof(target.word), "%s", name);
    else if (own)
        snprintf(target.word, sizeof(target.word), "%" PRIu64, traced->daemon_id);
    return target;
}
