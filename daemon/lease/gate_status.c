#include "daemon/lease/gate_status.h"

#include "base/text.h"
#include "proto/lease_page.h"

/* Storage for a GateStatus and everything that it points to. */
struct gate_report {
    Gpuarb__GateStatus status;
    Gpuarb__Count launches[LAUNCH_KINDS], *launch_list[LAUNCH_KINDS];
    Gpuarb__Count unpaced[LEASE_UNPACED_MAX], *unpaced_list[LEASE_UNPACED_MAX];
    char names[LEASE_UNPACED_MAX][LEASE_NAME_BYTES];
    char warning[LEASE_TEXT_BYTES];
};

static char *copy_text(char *to, const lease_word *from, size_t size)
{
    lease_words_load(to, from, size);
    to[size - 1] = '\0';
    return text_make_plain(to);
}

static Gpuarb__Count *describe_count(char *name, const lease_word *count, Gpuarb__Count *out)
{
    gpuarb__count__init(out);
    out->name = name;
    out->count = atomic_load(count);
    return out;
}

uint64_t gate_status_launches(const struct lease_queue *lease)
{
    uint64_t launches = 0;

    for (size_t kind = 0; lease->page && kind < LAUNCH_KINDS; kind++)
        launches += atomic_load(&lease->page->launches[kind]);
    return launches;
}

Gpuarb__GateStatus *gate_status_describe(const struct lease_queue *lease)
{
    static char *const kinds[LAUNCH_KINDS] = {
        [LAUNCH_PLAIN] = "plain",
        [LAUNCH_EXTENDED] = "extended",
        [LAUNCH_COOPERATIVE] = "cooperative",
        [LAUNCH_GRAPH] = "graph",
        [LAUNCH_COPY] = "copy",
    };
    const struct lease_page *page = lease->page;
    struct gate_report *report;
    Gpuarb__GateStatus *out;

    if (!page || (!lease->link->open_ended && !gate_status_launches(lease)))
        return NULL;
    report = arena_alloc(&lease->queue.object.client->daemon->arena, sizeof(*report));
    if (!report)
        return NULL;
    out = &report->status;
    gpuarb__gate_status__init(out);
    out->launches = report->launch_list;
    out->n_launches = LAUNCH_KINDS;
    for (size_t i = 0; i < LAUNCH_KINDS; i++)
        out->launches[i] = describe_count(kinds[i], &page->launches[i], &report->launches[i]);
    out->unpaced = report->unpaced_list;
    for (size_t i = 0; i < LEASE_UNPACED_MAX; i++)
        if (*copy_text(report->names[i], page->unpaced[i].name, LEASE_NAME_BYTES))
            out->unpaced[out->n_unpaced++] =
                describe_count(report->names[i], &page->unpaced[i].calls, &report->unpaced[i]);
    out->warning = copy_text(report->warning, page->warning, sizeof(report->warning));
    return out;
}
