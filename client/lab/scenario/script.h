/*
 * A script describes a workload as data: its arrays, and its operations in each phase. Building a
 * script touches no device; hosted.c turns the script into jobs. The builder functions return
 * nothing, and script_write() returns the first error that any of them met.
 *
 * Transfers and launches run in order, as on a stream, and go to the daemon as one job.
 * script_wait(), script_call() and the end of a phase each end the job and wait for it.
 */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "base/reason.h"
#include "proto/scenario_kernels.h"

enum script_phase {
    PHASE_COPY_IN,
    PHASE_EXECUTE,
    PHASE_COPY_OUT,
    PHASE_SET_UP, /* once, before the first iteration */
    PHASES,
};

#define ITERATION_PHASES PHASE_SET_UP

enum {
    STAMPS_ARRAY = 8, /* a workload numbers its own arrays from 0 to below this */
    ARRAYS_MAX = STAMPS_ARRAY + 1,
    LAUNCH_ARGUMENTS_MAX = 6,
};

/*
 * An array gets a device buffer if any operation names it. It gets a host buffer if it is
 * transferred, or if no operation names it.
 */
struct array {
    const char *name;
    uint64_t bytes;
    bool on_device, transferred;

    /* Set by hosted.c. */
    gpuarb_buffer device, host;
    void *data;
};

struct argument {
    enum {
        ARGUMENT_NONE,
        ARGUMENT_ARRAY,
        ARGUMENT_VALUE,
    } kind;
    unsigned array;
    unsigned value_bytes;
    union {
        uint64_t u64; /* for an array, the offset in bytes */
        uint32_t u32;
        float f32;
    } value;
};

#define ARRAY_AT(index, offset) { ARGUMENT_ARRAY, .array = (index), .value.u64 = (offset) }
#define ARRAY(index) ARRAY_AT(index, 0)
#define U32(number) { ARGUMENT_VALUE, .value_bytes = 4, .value.u32 = (uint32_t)(number) }
#define U64(number) { ARGUMENT_VALUE, .value_bytes = 8, .value.u64 = (uint64_t)(number) }
#define F32(number) { ARGUMENT_VALUE, .value_bytes = 4, .value.f32 = (number) }

struct script_launch {
    const char *kernel; /* NULL: an empty kernel, which has no stamps and is not logged */
    char title[32];     /* the kernel_name in the log */
    uint64_t blocks;
    int64_t threads[2]; /* y may be left 0 */
    uint32_t shared_bytes;
    struct argument arguments[LAUNCH_ARGUMENTS_MAX]; /* after the two that every kernel takes */
    uint64_t first_stamp;                            /* set by script_launch() */
};

struct script;
typedef void script_function(struct script *script, unsigned value);

struct script_op {
    enum script_op_kind {
        OP_LAUNCH,
        OP_UPLOAD,
        OP_DOWNLOAD,
        OP_CLEAR,
        OP_WAIT,
        OP_CALL,
    } kind;
    union {
        struct script_launch launch;
        struct {
            unsigned array;
            uint64_t offset, bytes;
        } part;
        struct {
            script_function *function;
            unsigned value;
        } call;
    };
    gpuarb_prepared prepared; /* set by hosted.c, on the first operation of a job */
};

struct script_op_list {
    struct script_op *ops;
    size_t count;
};

struct script {
    struct array arrays[ARRAYS_MAX];
    struct script_op_list phases[PHASES];
    uint64_t stamp_count; /* block stamps per iteration */
    gpuarb_module module; /* set by hosted.c */
    uint64_t random;      /* for script_random() */

    /* A workload may set these. */
    enum script_phase phase; /* new operations go to this phase; at first PHASE_SET_UP */
    bool huge_module;        /* the kernels are in scenario_huge.c */
    bool untimed_waits;      /* log each kernel's third launch time as 0 */
    bool most_urgent;        /* give every job an immediate deadline */
    int64_t extra_queues;    /* more queues to open; each runs the set-up phase */
    bool extra_queues_masked;

    int error;
    struct reason *why; /* valid only during script_write() */
};

struct work;

/* Builds the script for the work. Call script_free() even if this fails. */
int script_write(struct script *script, const struct work *work, struct reason *why);
void script_free(struct script *script);

void script_array(struct script *script, unsigned array, const char *name, uint64_t bytes);

void script_upload(struct script *script, unsigned array);
void script_download(struct script *script, unsigned array);
void script_transfer(struct script *script, enum script_op_kind kind, unsigned array,
                     uint64_t offset, uint64_t bytes);
void script_launch(struct script *script, const struct script_launch *launch);
void script_wait(struct script *script);
void script_call(struct script *script, script_function *function, unsigned value);

#define SCRIPT_LAUNCH(script, ...)                                                                 \
    script_launch(script, &(const struct script_launch){ __VA_ARGS__ })

/* Helpers for the host functions that are passed to script_call(). */

static inline void *script_data(const struct script *script, unsigned array)
{
    return script->arrays[array].data;
}

/* Returns a number in [0, 1). The sequence is the same in every run. */
double script_random(struct script *script);

/* Fills a float array with numbers from script_random(). */
script_function script_randomise;
