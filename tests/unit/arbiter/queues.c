#include "tests/unit/arbiter/queues.h"

struct world world;

void begin(void)
{
    memset(&world, 0, sizeof(world));
    world.now = SEC;
    arbiter_init(&world.arbiter, &(struct arbiter_settings){
                                     .cus = { 8, 1 },
                                     .priority_levels = 3,
                                     .max_blocking_ns = MSEC,
                                 });
    arbiter_init_tenant(&world.tenant);
    arbiter_add_context(&world.arbiter, &world.worker);
}

int open_with(struct contract contract)
{
    struct arbiter_queue *queue = &world.queues[world.queue_count];
    int r;

    *queue = (struct arbiter_queue){
        .id = world.queue_count + 1, .context = &world.worker, .name = "q", .tenant = &world.tenant
    };
    r = arbiter_open_queue(&world.arbiter, queue, &contract, &world.why);
    world.queue_count += r == 0;
    return r;
}

struct arbiter_queue *opened(int r)
{
    assert_int_equal(r, 0);
    return &world.queues[world.queue_count - 1];
}

void pass(int64_t ns)
{
    enum action action;

    world.now += ns;
    while (arbiter_next(&world.arbiter, world.now, &action))
        continue;
}

struct arbiter_job *submit_at(struct arbiter_queue *queue, int32_t priority)
{
    struct arbiter_job *job = &world.jobs[world.job_count++];

    *job = (struct arbiter_job){
        .id = world.job_count,
        .queue = queue,
        .release_ns = world.now,
        .deadline_ns = NEVER,
        .has_priority = true,
        .priority = priority,
    };
    arbiter_release(job, world.now);
    pass(0);
    return job;
}

struct arbiter_job *submit(struct arbiter_queue *queue)
{
    return submit_at(queue, queue->contract.priority);
}

void run(struct arbiter_job *job, int64_t ns)
{
    struct usage usage = { .began_ns = world.now, .until_ns = world.now + ns, .used_ns = ns };

    usage.drained = !job->grant.go;
    arbiter_used(job, &usage);
    pass(ns);
}
