/*
 * The rules of "who runs", worked out from scratch and without cleverness, to check arbiters by.
 * The model knows what it told the arbiters and what their actions said, as a daemon would. Its
 * runners drain at once and report no use, so shares stay level; the simulator's tests cover those.
 */
#pragma once

#include "core/arbiter/arbiter.h"

enum {
    MODEL_DEVICES = 2,
    MODEL_CONTEXTS = 2,
    MODEL_TENANTS = 2,
    MODEL_CUS = 4,
    MODEL_QUEUES = 16,
    MODEL_JOBS = 96,
    MODEL_AFTER = 3,
};

struct queue {
    struct arbiter_queue *real; /* freed once removed, so that a sanitizer sees any later use */
    struct contract terms;
    uint64_t id, context;
    size_t device;
    int32_t max_priority;
    bool closed, suspended, held;
};

struct job {
    struct arbiter_job *real; /* freed after its ACTION_END */
    struct queue *queue;
    struct rank own_rank, rank;
    unsigned cus; /* a bit for each */
    struct job *after[MODEL_AFTER];
    size_t after_count;

    enum outcome reported; /* what the arbiter was told to finish it with */
    enum outcome outcome;  /* the outcome in its ACTION_END */
    bool cancelled, overdue;
    bool leading; /* its timeout runs */
    int64_t charged_ns, held_ns;

    struct {
        bool has_it, started;
        struct grant grant;
        enum outcome recall;
    } runner;
};

struct model {
    struct arbiter_settings settings;
    struct arbiter arbiters[MODEL_DEVICES];
    struct arbiter_tenant tenants[MODEL_DEVICES][MODEL_TENANTS];
    struct arbiter_context contexts[MODEL_DEVICES][MODEL_CONTEXTS];
    struct arbiter_user users[MODEL_DEVICES];
    bool reloads; /* the policy and the first tenant's standing may change; it is the only tenant */
    struct tenant_standing standing;
    struct queue queues[MODEL_QUEUES];
    struct job jobs[MODEL_JOBS]; /* in order of release */
    size_t queue_count, job_count;
    int64_t now;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument declares a variable. */
#define for_each_queue(each, model)                                                                \
    for (struct queue *each = (model)->queues; each < (model)->queues + (model)->queue_count;      \
         each++)

/* Iterates over the jobs whose ACTION_END has not come yet. */
#define for_each_job(each, model)                                                                  \
    for (struct job *each = (model)->jobs; each < (model)->jobs + (model)->job_count; each++)      \
        if (each->real)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The rank that the policy gives to a job that asked for this priority and deadline. */
struct rank model_rank(const struct model *model, const struct queue *queue, struct rank asked);

void model_pass_time(struct model *model, int64_t ns);

/* Fails unless the rules allow this action now. Then takes note of it. */
void model_check_action(struct model *model, struct job *job, enum action action);

/* For when no arbiter has an action left: fails if one is missing. */
void model_check_at_rest(struct model *model);
