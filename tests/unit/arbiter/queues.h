/* One arbiter on a virtual clock, and queues that start out in one worker's context. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "tests/test.h"

struct world {
    struct arbiter arbiter;
    struct arbiter_tenant tenant;
    struct arbiter_queue queues[8];
    struct arbiter_job jobs[8];
    struct arbiter_context worker, own_contexts[8];
    size_t queue_count, job_count;
    int64_t now;
    struct reason why;
};

extern struct world world;

#define try_open(...) open_with((struct contract){ __VA_ARGS__ })
#define add_queue(...) opened(try_open(__VA_ARGS__))

void begin(void);
int open_with(struct contract contract);
struct arbiter_queue *opened(int r);
void pass(int64_t ns);
struct arbiter_job *submit_at(struct arbiter_queue *queue, int32_t priority);
struct arbiter_job *submit(struct arbiter_queue *queue);
void run(struct arbiter_job *job, int64_t ns);
