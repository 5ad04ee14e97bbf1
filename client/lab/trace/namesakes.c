#include "client/lab/trace/namesakes.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct releases {
    bool any;
    int64_t first_ns, last_ns;
};

size_t namesakes_stem_length(const char *name)
{
    const char *mark = strrchr(name, '#');
    size_t digits = mark ? strspn(mark + 1, "0123456789") : 0;

    return digits && !mark[1 + digits] ? (size_t)(mark - name) : strlen(name);
}

static bool is_recorded(const struct trace *trace, const struct trace_queue *queue)
{
    const char *origin = trace->header.origin;

    return origin && (queue->client || strcmp(origin, "record") == 0);
}

/* Whether trace_make_name_unique() could have made the name from the first queue's name. */
static bool derives_from(const char *name, const struct trace_queue *first)
{
    size_t stem = namesakes_stem_length(name);

    return name[stem] && stem == text_length_within(first->name, TRACE_STEM_MAX) &&
           memcmp(name, first->name, stem) == 0;
}

static bool shares_name(const struct trace *trace, const struct trace_queue *first,
                        const struct trace_queue *other)
{
    return other == first ||
           (other > first && is_recorded(trace, other) && derives_from(other->name, first));
}

const struct trace_queue *namesakes_first(const struct trace *trace,
                                          const struct trace_queue *queue)
{
    const struct trace_queue *first = trace->queues;

    if (!is_recorded(trace, queue) || !queue->name[namesakes_stem_length(queue->name)])
        return queue;
    while (!shares_name(trace, first, queue))
        first++;
    return first;
}

const struct trace_queue *namesakes_newest(const struct trace *trace,
                                           const struct trace_queue *first)
{
    const struct trace_queue *queue = &trace->queues[trace->queue_count - 1];

    while (queue > first && !(queue->job_count && shares_name(trace, first, queue)))
        queue--;
    return queue;
}

const struct trace_queue *namesakes_find_number_one(const struct trace *trace, const char *word)
{
    size_t stem = namesakes_stem_length(word);
    char name[NAME_MAX_BYTES + 1];

    if (stem > NAME_MAX_BYTES || strcmp(word + stem, "#1") != 0)
        return NULL;
    snprintf(name, sizeof(name), "%.*s", (int)stem, word);
    return trace_find_queue(trace, name);
}

static void find_releases(const struct trace *trace, struct releases *by_queue)
{
    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_series *series = &trace->series[i];
        struct releases *own = &by_queue[series->queue];

        own->first_ns = own->any ? MIN(own->first_ns, series->release_ns) : series->release_ns;
        own->last_ns = MAX(own->last_ns, series->release_ns);
        own->any = true;
    }
}

static bool are_apart(const struct releases *a, const struct releases *b)
{
    return a->any && b->any && (a->last_ns < b->first_ns || b->last_ns < a->first_ns);
}

static bool is_same_program(const struct trace_queue *a, const struct trace_queue *b)
{
    return strcmp(a->client ? a->client : "", b->client ? b->client : "") == 0;
}

bool *namesakes_mark_restarts(const struct trace *trace, const struct trace_queue *queue)
{
    const struct trace_queue *first = namesakes_first(trace, queue);
    struct releases *releases = calloc(trace->queue_count, sizeof(*releases));
    bool *marks = releases ? calloc(trace->queue_count, sizeof(*marks)) : NULL;

    if (marks)
        find_releases(trace, releases);
    for (size_t i = 0; marks && i < trace->queue_count; i++) {
        const struct trace_queue *other = &trace->queues[i];

        marks[i] =
            other == queue || (shares_name(trace, first, other) && is_same_program(queue, other) &&
                               are_apart(&releases[queue - trace->queues], &releases[i]));
    }
    free(releases);
    return marks;
}
