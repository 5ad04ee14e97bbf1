#include "daemon/lease/program_runner.h"

#include <stdlib.h>

#include "base/text.h"
#include "proto/lease_page.h"
#include "proto/recording.h"

#define UNCONTROLLED "the program does not run under `gpuarbctl run`, or its gate is an older one"

struct program_runner {
    struct runner runner;
    unsigned refs;
    uint64_t first_client;  /* identifies a process that has no pid in our namespace */
    struct client *control; /* the gate's control connection, or NULL */
};

static struct program_runner *program_of(struct runner *runner)
{
    return container_of(runner, struct program_runner, runner);
}

static void configure(struct runner *runner)
{
    Gpuarb__Configure settings = GPUARB__CONFIGURE__INIT;

    settings.time_slice_ns = runner->scheduled.wanted.slice_ns;
    settings.preload_ns = runner->scheduled.wanted.preload_ns;
    settings.preempts = runner->scheduled.wanted.preempts;
    if (program_of(runner)->control)
        client_send(program_of(runner)->control, REPLY(0, CONFIGURE, .configure = &settings));
}

void program_runner_unref(struct runner *runner)
{
    if (--program_of(runner)->refs > 0)
        return;
    runner_destroy(runner);
    free(program_of(runner));
}

static void attach(struct queue *queue)
{
    program_of(queue->runner)->refs++;
    list_init(&lease_of(queue)->in_ranks);
    lease_of(queue)->due_ns = NEVER;
    lease_of(queue)->released_ns = clock_now();
}

static void detach(struct queue *queue)
{
    lease_detach(queue);
    program_runner_unref(queue->runner);
}

static void close_queue(struct queue *queue)
{
    if (lease_of(queue)->link->close)
        lease_of(queue)->link->close(lease_of(queue));
}

/* Storage for a GateStatus and everything that it points to. */
struct gate_report {
    Gpuarb__GateStatus status;
    Gpuarb__Count launches[LAUNCH_KINDS], *launch_list[LAUNCH_KINDS];
    Gpuarb__Count unpaced[LEASE_UNPACED_MAX], *unpaced_list[LEASE_UNPACED_MAX];
    char names[LEASE_UNPACED_MAX][LEASE_NAME_BYTES];
    char warning[LEASE_TEXT_BYTES];
};

/* The program can write anything to its page, so the copy is made safe to show. */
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

/* How many launches of all kinds the gate has counted on these pages. */
static uint64_t count_launches(const struct lease_page *pages, unsigned page_count)
{
    uint64_t launches = 0;

    for (unsigned i = 0; i < page_count; i++)
        for (size_t kind = 0; kind < LAUNCH_KINDS; kind++)
            launches += atomic_load(&pages[i].launches[kind]);
    return launches;
}

/* Allocates in the request's arena. Returns NULL if there is no gate, or when out of memory. */
static Gpuarb__GateStatus *describe_gate(const struct lease_queue *lease)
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

    if (!page || (!lease->open_ended && !count_launches(page, lease->page_count)))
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
    for (unsigned extra = 1; extra < lease->page_count; extra++)
        for (size_t i = 0; i < LAUNCH_KINDS; i++)
            out->launches[i]->count += atomic_load(&page[extra].launches[i]);
    for (size_t i = 0; i < LEASE_UNPACED_MAX; i++)
        if (*copy_text(report->names[i], page->unpaced[i].name, LEASE_NAME_BYTES))
            out->unpaced[out->n_unpaced++] =
                describe_count(report->names[i], &page->unpaced[i].calls, &report->unpaced[i]);
    out->warning = copy_text(report->warning, page->warning, sizeof(report->warning));
    return out;
}

static void describe_queue(struct queue *queue, Gpuarb__QueueStatus *status)
{
    status->gate = describe_gate(lease_of(queue));
    if (lease_of(queue)->silent)
        status->stopped = "silent";
}

static struct job_details describe_job(struct job *job)
{
    struct page_totals *totals = lease_job_of(job)->totals;
    uint64_t launches = totals ? count_launches(totals->page, 1) - totals->launches_recorded : 0;

    if (totals)
        totals->launches_recorded += launches;
    return (struct job_details){
        .flags = JOB_FLAG(LEASED),
        .launches = (uint32_t)MIN(launches, UINT32_MAX),
    };
}

static const struct runner_ops program_ops = {
    .attach = attach,
    .detach = detach,
    .act = lease_act,
    .configure = configure,
    .describe_queue = describe_queue,
    .describe_job = describe_job,
    .close = close_queue,
};

struct runner *program_runner_for(struct client *client, struct device *device)
{
    struct program_runner *program;

    list_for_each (known, &device->runners, struct runner, in_device) {
        if (known->ops == &program_ops && known->tenant == client->tenant &&
            (client->pid ? known->pid == client->pid
                         : program_of(known)->first_client == client->id)) {
            program_of(known)->refs++;
            return known;
        }
    }
    program = malloc(sizeof(*program));
    if (!program)
        return NULL;
    *program = (struct program_runner){ .refs = 1, .first_client = client->id };
    runner_init(&program->runner, &program_ops, client->tenant, device, UNCONTROLLED);
    program->runner.pid = client->pid;
    return &program->runner;
}

int program_runner_open_queue(struct request *request, const Gpuarb__Contract *contract,
                              const struct lease_link *link, size_t size, struct queue **queue)
{
    struct runner *runner;
    int r = queue_new(request, contract, size, queue);

    if (r != 0)
        return r;
    lease_of(*queue)->link = link;
    lease_of(*queue)->open_ended = contract->runner == GPUARB__RUNNER__RUNNER_GATE;
    lease_of(*queue)->has_receipts = !lease_of(*queue)->open_ended && request->client->fd >= 0;
    (*queue)->scheduled.own_context = true;
    runner = program_runner_for(request->client, (*queue)->device);
    r = runner ? queue_admit(*queue, runner, &request->why) : fail_no_memory(&request->why);
    if (runner)
        program_runner_unref(runner);
    if (r < 0)
        object_unref(&(*queue)->object);
    return r;
}

void program_runner_lose_control(struct client *client)
{
    struct runner *runner = client->controlled;

    if (!runner)
        return;
    client->controlled = NULL;
    program_of(runner)->control = NULL;
    runner_slice_unsettable(runner, UNCONTROLLED);
    program_runner_unref(runner);
}

/*
 * Replaces any earlier control connection, because after an exec the new gate's report can arrive
 * before the daemon sees the old connection close.
 */
static int take_control(struct client *client, struct device *device, struct reason *why)
{
    struct runner *runner = program_runner_for(client, device);

    if (!runner)
        return fail_no_memory(why);
    if (program_of(runner)->control)
        program_runner_lose_control(program_of(runner)->control);
    program_of(runner)->control = client;
    client->controlled = runner;
    return 0;
}

int program_runner_handle_report(struct request *request)
{
    const Gpuarb__ContextReport *report = request->message->report_context;
    struct client *client = request->client;
    int64_t slice_ns = report->time_slice_ns;
    struct device *device;
    int r =
        device_find_allowed(client->daemon, client->rule, report->device, &device, &request->why);

    if (r < 0)
        return r;
    if (!device->info.has_time_slices)
        return fail(&request->why, -ENOTSUP, "device %u has no time slices", device->index);
    if (slice_ns && (slice_ns < SHORTEST_SLICE_NS || slice_ns > LONGEST_SLICE_NS))
        return fail(&request->why, -ERANGE, "gpuarbd never asks for such a time slice");
    if (client->controlled && client->controlled->device != device)
        return fail(&request->why, -EEXIST, "a connection controls the context of one device");
    r = client->controlled ? 0 : take_control(client, device, &request->why);
    if (r < 0)
        return r;

    if (*report->unsettable)
        runner_slice_unsettable(client->controlled, report->unsettable);
    else
        arbiter_slice_applied(&client->controlled->scheduled, true, slice_ns);
    return 0;
}
