/*
 * What an instance tells the first process, which does all the writing: so a plugin that crashes
 * cannot spoil a log. Each instance has its own pipe.
 */
#pragma once

#include "client/lab/scenario/script.h"
#include "client/lab/trace/trace.h"
#include "core/gpu_clock.h"

enum {
    TITLE_BYTES = 256,
};

/* A kernel, or a run of like transfers. */
struct step_record {
    enum trace_step_kind kind;
    struct span job; /* on the device, of the jobs that it was part of */
    bool alone;      /* in those jobs */
    int64_t bytes;

    bool logged, titled;
    char title[TITLE_BYTES];
    int64_t blocks, threads, shared_bytes;
    int64_t launch_ns[3]; /* before the launch, after it, and after the wait; 0: not measured */
    size_t stamp_count;   /* one for each block, or none */
};

struct iteration_record {
    int64_t release_ns;
    int64_t deadline_ns; /* 0: none */
    struct span whole;
    struct span phases[ITERATION_PHASES];
    int cpu_core;

    /* From the receipts. The instants are 0 where it had no job. */
    int64_t grant_ns;
    struct span on_device;
    int64_t held_ns;
    char held_by[NAME_MAX_BYTES + 1];

    size_t step_count, stamp_count;
};

struct iteration {
    struct iteration_record record;
    struct step_record *steps;
    struct block_stamp *stamps; /* of all the steps, end to end */
};

static inline bool iteration_is_late(const struct iteration_record *record)
{
    return record->deadline_ns && record->whole.end_ns > record->deadline_ns;
}

struct plugin_identity {
    char title[TITLE_BYTES];
    int pid, tid;
};

struct instance_message {
    enum {
        MESSAGE_LOADED,
        MESSAGE_ITERATION, /* its steps follow, and then its stamps */
        MESSAGE_ENDED,
    } kind;
    union {
        struct plugin_identity identity;
        struct iteration_record iteration;
        struct {
            int error; /* -ECANCELED if it was only stopped */
            struct reason why;
        } end;
    };
};

int message_send(int fd, const struct instance_message *message);
int message_send_iteration(int fd, const struct iteration *iteration);

/* Starts zeroed. The caller frees bulletin. */
struct message_reader {
    struct instance_message *message;
    size_t bytes, capacity;
};

/* Returns 0 once reader->bulletin is whole; -EAGAIN before that, and -EPIPE at the pipe's end. */
int message_receive(int fd, struct message_reader *reader);

/* It points into the bulletin. */
struct iteration message_iteration(struct instance_message *message);
