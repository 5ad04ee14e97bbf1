#include "client/lab/explain/target.h"

#include <inttypes.h>
#include <string.h>

#include "client/ctl/status.h"

/* A recording cuts a long name to at least this many bytes before it adds a suffix. */
#define CUT_STEM_BYTES (NAME_MAX_BYTES - sizeof("#4294967295") - 3)

bool target_is_id(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

size_t target_stem_length(const char *name)
{
    const char *mark = strrchr(name, '#');

    return mark && target_is_id(mark + 1) ? (size_t)(mark - name) : strlen(name);
}

static bool may_be_namesakes(const char *a, const char *b)
{
    size_t first = target_stem_length(a), second = target_stem_length(b);

    return (first == second || MIN(first, second) >= CUT_STEM_BYTES) &&
           memcmp(a, b, MIN(first, second)) == 0;
}

static bool has_namesake(const struct trace *trace, const struct trace_queue *queue)
{
    for (const struct trace_queue *other = trace->queues;
         other < trace->queues + trace->queue_count; other++)
        if (other != queue && may_be_namesakes(queue->name, other->name))
            return true;
    return false;
}

/* Returns the queue's name in the daemon, or NULL if the queue has closed. */
static const char *open_name(const Gpuarb__Status *status, uint64_t id)
{
    struct reason unused;

    for (size_t i = 0; i < status->n_queues; i++)
        if (status_check_queue(status->queues[i], &unused) == 0 &&
            status->queues[i]->granted->queue == id)
            return status->queues[i]->asked->name;
    return NULL;
}

static size_t count_open(const Gpuarb__Status *status, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < status->n_queues; i++)
        count += status->queues[i]->asked && strcmp(status->queues[i]->asked->name, name) == 0;
    return count;
}

struct target target_of(const struct trace *trace, size_t queue, const Gpuarb__Status *status)
{
    const struct trace_queue *traced = &trace->queues[queue];
    const char *name = status ? open_name(status, traced->daemon_id) : NULL;
    struct target target = { "" };

    if (name && (target_is_id(name) || count_open(status, name) > 1))
        snprintf(target.word, sizeof(target.word), "%" PRIu64, traced->daemon_id);
    else if (name)
        snprintf(target.word, sizeof(target.word), "%s", name);
    else if (!target_is_id(traced->name) &&
             !(trace->header.origin && has_namesake(trace, traced)) &&
             !(status && count_open(status, traced->name)))
        snprintf(target.word, sizeof(target.word), "%s", traced->name);
    return target;
}
