/* The work of the growth rows that load the arbiter, the simulator and the memory pool. */
#include <stdlib.h>

#include "core/pool.h"
#include "tests/bench/growth.h"

#define QUEUE_LINE(terms) "{\"type\":\"queue\",\"name\":\"q%u\"" terms "}\n"
#define JOB_LINE(terms)                                                                            \
    "{\"type\":\"job\",\"queue\":\"q%u\"" terms ",\"steps\":[{\"kernel_ns\":20000}]}\n"

/* Simulates a trace that has the lines which put_item() writes for each index below `size`. */
static int simulate(void (*put_item)(FILE *trace, unsigned index, unsigned size), unsigned size,
                    const char *policy, struct cost *cost, struct reason *why)
{
    const char *arguments[] = { "replay",   "--simulate", "--max-waiting", "1000000",
                                "--policy", policy,       "/dev/stdin",    NULL };
    FILE *trace;
    int r = growth_open_input(&trace, why);

    if (r < 0)
        return r;
    fputs("{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n", trace);
    for (unsigned i = 0; i < size; i++)
        put_item(trace, i, size);
    return growth_run_ctl(arguments, trace, cost, why);
}

static void put_tenant(FILE *trace, unsigned index, unsigned size)
{
    (void)size;
    fprintf(trace, "{\"type\":\"tenant\",\"name\":\"t%u\"}\n", index);
    fprintf(trace, QUEUE_LINE(",\"tenant\":\"t%u\"") JOB_LINE(",\"count\":5"), index, index, index);
}

int simulate_tenants(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_tenant, size, "arbiter", cost, why);
}

static void put_cu_queue(FILE *trace, unsigned index, unsigned size)
{
    (void)size;
    fprintf(trace, QUEUE_LINE(",\"cus\":8") JOB_LINE(",\"count\":5"), index, index);
}

int simulate_cu_queues(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_cu_queue, size, "arbiter", cost, why);
}

/* The queues have ten priorities, and their releases are spread evenly over the period. */
static void put_periodic_queue(FILE *trace, unsigned index, unsigned size)
{
    fprintf(trace, QUEUE_LINE(",\"priority\":%u,\"period_ns\":1000000000"), index, index % 10);
    fprintf(trace, JOB_LINE(",\"release_ns\":%jd,\"count\":10,\"every_ns\":1000000000"), index,
            (intmax_t)(SEC / size * index));
}

int simulate_periodic_queues(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_periodic_queue, size, "arbiter", cost, why);
}

static void put_plain_queue(FILE *trace, unsigned index, unsigned size)
{
    (void)size;
    fprintf(trace, QUEUE_LINE("") JOB_LINE(",\"count\":5"), index, index);
}

int simulate_unarbitrated(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_plain_queue, size, "off", cost, why);
}

/* Each job is due sooner than all the jobs ahead of it in the queue, which inherit its rank. */
static void put_more_urgent_job(FILE *trace, unsigned index, unsigned size)
{
    if (index == 0)
        fprintf(trace, QUEUE_LINE(""), 0);
    fprintf(trace, JOB_LINE(",\"deadline_ns\":%jd"), 0, (intmax_t)(SEC + (size - index) * MSEC));
}

int simulate_falling_deadlines(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_more_urgent_job, size, "arbiter", cost, why);
}

/* Likewise, but each job names the one before it as its prerequisite. */
static void put_link(FILE *trace, unsigned queue, unsigned index, unsigned size)
{
    fprintf(trace, JOB_LINE(",\"id\":%u,\"after\":[%.0u],\"deadline_ns\":%jd"), queue, index + 1,
            index, (intmax_t)(SEC + (size - index) * MSEC));
}

static void put_link_across_queues(FILE *trace, unsigned index, unsigned size)
{
    if (index < 2)
        fprintf(trace, QUEUE_LINE(""), index);
    put_link(trace, index % 2, index, size);
}

int simulate_chain_across_queues(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_link_across_queues, size, "arbiter", cost, why);
}

static void put_unordered_link(FILE *trace, unsigned index, unsigned size)
{
    if (index == 0)
        fprintf(trace, QUEUE_LINE(",\"out_of_order\":true"), 0);
    put_link(trace, 0, index, size);
}

int simulate_unordered_chain(unsigned size, struct cost *cost, struct reason *why)
{
    return simulate(put_unordered_link, size, "arbiter", cost, why);
}

static struct extent *allocate(struct pool *pool, uint64_t bytes)
{
    struct extent *extent = NULL;

    if (pool_take(pool, 0, bytes, &extent) == -ENOSPC) {
        struct slab *slab = malloc(sizeof(*slab));

        if (slab && pool_add_slab(pool, slab, 0, pool_slab_bytes(bytes), bytes) == 0)
            pool_take(pool, 0, bytes, &extent);
    }
    return extent;
}

/* Frees every other buffer, and then allocates as many buffers that are too large for the holes. */
int allocate_among_holes(unsigned size, struct cost *cost, struct reason *why)
{
    struct extent **buffers = (struct extent **)calloc(size, sizeof(*buffers));
    bool failed = !buffers;
    struct pool pool;

    pool_init(&pool);
    cost->cpu_s = -growth_cpu_s();
    for (unsigned i = 0; !failed && i < size; i++)
        failed = !(buffers[i] = allocate(&pool, (1 + i % 16) * KIB));
    for (unsigned i = 0; !failed && i < size; i += 2)
        pool_give_back(&pool, buffers[i]);
    for (unsigned i = 0; !failed && i < size; i += 2)
        failed = !allocate(&pool, 20 * KIB);
    cost->cpu_s += growth_cpu_s();
    free((void *)buffers);
    return failed ? fail_no_memory(why) : 0;
}
