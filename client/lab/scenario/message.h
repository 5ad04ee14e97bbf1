/*
 * The messages that each instance sends to the supervisor, over its own pipe. Only the supervisor
 * writes files, so a plugin that crashes cannot corrupt a log.
 */
#pragma once

#include "client/lab/scenario/script.h"
#include "client/lab/trace/trace.h"
#include "core/gpu_clock.h"

enum {
    TITLE_BYTES = 256,
};

/* One kernel, or consecutive transfers of the same kind. */
struct step_record {
    enum trace_step_kind kind;
    struct span job; /* the time on the device of the jobs that contained this step */
    bool alone;      /* whether those jobs contained nothing else */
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

    /* These come from the receipts. The instants are 0 if the iteration ran no job. */
    int64_t grant_ns;
    struct span on_device;
    int64_t held_ns;
    char held_by[NAME_MAX_BYTES + 1];

    size_t step_count, stamp_count;
};

struct iteration {
    struct iteration_record record;
    struct step_record *steps;
    struct block_stamp *stamps; /* the stamps of all the steps, in order */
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
        MESSAGE_ITERATION, /* followed in the pipe by the steps, and then the stamps */
        MESSAGE_ENDED,
    } kind;
    union {
        struct plugin_identity identity;
        struct iteration_record iteration;
        struct {
            int error; /* -ECANCELED if the instance was merely stopped */
            struct reason why;
        } end;
    };
};

int message_send(int fd, const struct instance_message *message);
int message_send_iteration(int fd, const struct iteration *iteration);

/* Zero-initialise this struct. The caller frees `message`. */
struct message_reader {
    struct instance_message *message;
    size_t bytes, capacity;
};

/* Returns 0 when reader->message is complete, -EAGAIN until then, and -EPIPE at end of file. */
int message_receive(int fd, struct message_reader *reader);

/* The returned iteration points into the message. */
struct iteration message_iteration(struct instance_message *message);
