#include "tests/unit/arbiter/programs.h"

struct world world;

static bool apply_slices(void)
{
    struct arbiter_context *context;
    bool any = false;

    for (; (context = arbiter_next_reconfigured(&world.arbiter)); any = true)
        if (!container_of(context, struct program, context)->lags)
            arbiter_slice_applied(context, true, context->wanted.slice_ns);
    return any;
}

void settle(void)
{
    enum action action;

    do {
        while (arbiter_next(&world.arbiter, world.now, &action))
            world.overdue += action == ACTION_OVERDUE;
    } while (apply_slices());
}

void pass(int64_t ns)
{
    const int64_t until = world.now + ns;

    for (settle(); world.now < until; settle())
        world.now = MIN(world.arbiter.wake_ns, until);
}

void begin_with(const struct policy *policy, int64_t max_blocking_ns)
{
    memset(&world, 0, sizeof(world));
    world.now = SEC;
    arbiter_init(&world.arbiter, &(struct arbiter_settings){ .policy = policy,
                                                             .cus = { 8, 1 },
                                                             .priority_levels = 3,
                                                             .has_time_slices = true,
                                                             .max_blocking_ns = max_blocking_ns });
    arbiter_init_tenant(&world.tenant);
    arbiter_allow_preemption(&world.arbiter, true);
    arbiter_note_unmanaged(&world.arbiter, false, 0);
}

void begin(void)
{
    begin_with(&policy_arbiter, MSEC);
}

int open_in(struct program *program, struct arbiter_queue *queue, struct contract contract,
            struct reason *why)
{
    int r;

    *queue = (struct arbiter_queue){ .id = (uintptr_t)queue,
                                     .context = &program->context,
                                     .name = "q",
                                     .tenant = &world.tenant,
                                     .own_context = true };
    r = arbiter_open_queue(&world.arbiter, queue, &contract, why);
    settle();
    return r;
}

struct program *add_program(bool settable, struct contract contract)
{
    struct program *program = &world.programs[world.program_count++];
    struct reason why;

    arbiter_add_context(&world.arbiter, &program->context);
    arbiter_slice_applied(&program->context, settable, 0);
    assert_int_equal(open_in(program, &program->queue, contract, &why), 0);
    return program;
}

struct program *hosted(struct program *program)
{
    program->queue.own_context = false;
    return program;
}

void add_second_queue(struct program *program, int32_t priority)
{
    struct reason why;

    assert_int_equal(
        open_in(program, &world.second_queue, (struct contract){ .priority = priority }, &why), 0);
}

void close_program(struct program *program)
{
    arbiter_close_queue(&program->queue);
    settle();
}

struct arbiter_job *submit_to(struct arbiter_queue *queue)
{
    struct arbiter_job *job = &world.jobs[world.job_count++];

    *job = (struct arbiter_job){
        .id = world.job_count, .queue = queue, .release_ns = world.now, .deadline_ns = NEVER
    };
    arbiter_release(job, world.now);
    settle();
    return job;
}

struct arbiter_job *submit(struct program *program)
{
    return submit_to(&program->queue);
}

void report(struct arbiter_job *job, int64_t ns, struct usage usage)
{
    usage.began_ns = world.now - ns;
    usage.until_ns = world.now;
    usage.used_ns = ns;
    arbiter_started(job);
    arbiter_used(job, &usage);
    settle();
}

void run(struct arbiter_job *job, int64_t ns)
{
    pass(ns);
    report(job, ns, (struct usage){ 0 });
}

void drain(struct arbiter_job *job)
{
    report(job, 0, (struct usage){ .drained = true });
}

void finish(struct arbiter_job *job)
{
    arbiter_finish(job, OUTCOME_OK);
    settle();
}

void run_one_job(struct program *program, int64_t ns)
{
    struct arbiter_job *job = submit(program);

    assert_true(job->grant.go);
    run(job, ns);
    finish(job);
}
