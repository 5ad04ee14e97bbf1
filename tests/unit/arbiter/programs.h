/* One arbiter with time slices, on a virtual clock, and programs that each have a context. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "tests/test.h"

/* A context with one queue, whose runner applies each slice at once unless it is told to lag. */
struct program {
    struct arbiter_context context;
    struct arbiter_queue queue;
    bool lags;
};

struct world {
    struct arbiter arbiter;
    struct arbiter_tenant tenant;
    struct program programs[4];
    struct arbiter_queue second_queue;
    struct arbiter_job jobs[64];
    size_t program_count, job_count;
    int64_t now;
    unsigned overdue;
};

extern struct world world;

#define gated(...) add_program(true, (struct contract){ __VA_ARGS__ })
#define bare_lease(...) add_program(false, (struct contract){ __VA_ARGS__ })
#define assert_slice(program, ns) assert_int_equal((program)->context.applied_slice_ns, ns)

void settle(void);
void pass(int64_t ns);
void begin_with(const struct policy *policy, int64_t max_blocking_ns);
void begin(void);
int open_in(struct program *program, struct arbiter_queue *queue, struct contract contract,
            struct reason *why);
struct program *add_program(bool settable, struct contract contract);
struct program *hosted(struct program *program);
void add_second_queue(struct program *program, int32_t priority);
void close_program(struct program *program);
struct arbiter_job *submit_to(struct arbiter_queue *queue);
struct arbiter_job *submit(struct program *program);

/* Reports, as the job's runner, that the job has had work in flight for the last `ns`. */
void report(struct arbiter_job *job, int64_t ns, struct usage usage);

void run(struct arbiter_job *job, int64_t ns);
void drain(struct arbiter_job *job);
void finish(struct arbiter_job *job);
void run_one_job(struct program *program, int64_t ns);
