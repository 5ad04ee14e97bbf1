/*
 * libgpuarb-client: send jobs to gpuarbd and collect their receipts.
 *
 * Errors. A call returns 0 or a negative errno value, and gpuarb_error() then has the reason.
 * Every call can return -EPIPE (the daemon went away, and with it every handle and pending job),
 * -ENOMEM, -EINVAL, -ESTALE (a released handle, or another client's), -EPERM (not allowed to this
 * tenant) and -EDQUOT (over its quota). The library never exits, prints unasked or raises SIGPIPE.
 *
 * Threads. Any thread may make any call at any time, except on a client being disconnected. In a
 * forked child, inherited clients return -EPIPE. pthread_cancel() takes effect after the call in
 * progress, or within a quarter of a second in gpuarb_wait(), which leaves the receipt uncollected.
 *
 * Structs. Each starts with its own size, so that later versions can add members. Zero is every
 * other member's default; GPUARB_INIT() sets both. Calls keep no pointer that they are given.
 *
 * Times are nanoseconds, and instants are on the caller's CLOCK_MONOTONIC.
 */
#ifndef GPUARB_H
#define GPUARB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .priority = 50);
 * C++ requires the members in the order of their declarations.
 */
#define GPUARB_INIT(type, ...) GPUARB_MEMBERS_(type, .size = sizeof(struct type), __VA_ARGS__)
#define GPUARB_EMPTY(type) GPUARB_MEMBERS_(type, .size = sizeof(struct type))

#define GPUARB_FOREVER (-1)
#define GPUARB_MASK_WORDS 16
#define GPUARB_LABEL_BYTES 128 /* with the terminator */

/* Bit i of words[w] stands for CU 64 * w + i. */
struct gpuarb_cu_mask {
    uint64_t words[GPUARB_MASK_WORDS];
};

/* Handles are opaque values, never reused. */
typedef struct gpuarb_client gpuarb_client;
typedef struct {
    uint64_t id;
} gpuarb_queue;
typedef struct {
    uint64_t id;
} gpuarb_buffer;
typedef struct {
    uint64_t id;
} gpuarb_module;
typedef struct {
    uint64_t id;
} gpuarb_prepared;

/* A client's jobs are numbered upwards from 1. */
typedef uint64_t gpuarb_job;

const char *gpuarb_version(void);

/* Why this thread's last failed call failed. Valid until its next failure. */
const char *gpuarb_error(void);

/* Connections */

enum {
    GPUARB_ISOLATED = 1 << 0, /* workers that no other connection shares */
};

struct gpuarb_options {
    uint32_t size;
    uint32_t flags;
    const char *socket; /* default: $GPUARB_SOCKET, the user's daemon, then the system's */
    const char *name;   /* shown in status; default: the process's */

    /*
     * Processes that give one name share a GPU context, and so an address space. The default is
     * $GPUARB_CONTEXT, then the context that the client's rule names, then one for this process.
     */
    const char *context;
};

/* options may be NULL. */
int gpuarb_connect(const struct gpuarb_options *options, gpuarb_client **client);

/* Cancels the client's jobs, ends its handles and unmaps its host buffers. NULL is allowed. */
void gpuarb_disconnect(gpuarb_client *client);

struct gpuarb_device {
    uint32_t size;
    uint32_t cus;
    uint32_t cu_granule; /* CUs are granted in aligned groups of this many; 0: no masks */
    uint32_t priority_levels;
    uint64_t memory_bytes;
    char backend[16];      /* "cuda", "hip" or "cpu" */
    char architecture[32]; /* "sm_90", "gfx942", "x86_64" */
    char uuid[48];
    char name[96];
};

/* Devices count from 0. -ENODEV past the last. */
int gpuarb_device_get(gpuarb_client *client, uint32_t index, struct gpuarb_device *device);

/* Queues */

enum {
    GPUARB_SKIP_LATE = 1 << 0,    /* drop jobs that have not started by their deadline */
    GPUARB_OUT_OF_ORDER = 1 << 1, /* order jobs by rank and `after` alone */
    GPUARB_BUSY_POLL = 1 << 2,    /* spend CPU on the shortest wake-ups */
    GPUARB_EXCLUSIVE = 1 << 3,    /* keep other queues off this queue's CUs */
    GPUARB_OVERLAP = 1 << 4,      /* let lower work run beside this queue's */
    GPUARB_LEASED = 1 << 5,       /* the jobs are leases, in the caller's own GPU context */
};

struct gpuarb_contract {
    uint32_t size;
    uint32_t flags;
    const char *name;
    const char *device;                   /* an index or a UUID; default: the first */
    int32_t priority;                     /* -99 to 99, higher wins */
    uint32_t cus;                         /* this many CUs, or */
    const struct gpuarb_cu_mask *cu_mask; /* exactly these; default: all */
    int64_t deadline_ns;                  /* from each job's release */
    int64_t timeout_ns;                   /* time granted to one job; then its worker is killed */
    int64_t period_ns;    /* the time between jobs; lower work is held ahead of each release */
    int64_t budget_ns;    /* device time that is reserved in every period */
    uint32_t weight;      /* 1 to 10,000, among its tenant's queues; default: 100 */
    uint32_t cap;         /* the largest share of the device's time, in percent */
    int64_t memory_bytes; /* the most that its device buffers may have together */
    uint32_t min;         /* the least share of the device's time while it has work, in percent */
    uint32_t unused;
};

struct gpuarb_granted {
    uint32_t size;
    uint32_t device;
    struct gpuarb_cu_mask cu_mask;
    int64_t timeout_ns;
    char warning[256]; /* what was rounded or is unwise; otherwise empty */
};

/*
 * Returns when the device's worker is ready. contract and granted may be NULL. -EBUSY if a budget
 * or an exclusive partition does not fit beside those already granted.
 */
int gpuarb_queue_open(gpuarb_client *client, const struct gpuarb_contract *contract,
                      gpuarb_queue *queue, struct gpuarb_granted *granted);

/* Cancels the queue's pending jobs. Their receipts still arrive. */
int gpuarb_queue_close(gpuarb_client *client, gpuarb_queue queue);

/*
 * Memory and modules. The queue names the device; any of the client's queues on that device may
 * use the result. Freeing ends the handle at once; jobs that use the object keep it alive.
 */

/* The new buffer contains zeros, or data that this tenant left there earlier. */
int gpuarb_device_alloc(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                        gpuarb_buffer *buffer);

/* Zeroed, pinned memory at *data, which copies and kernels reach directly. Freeing unmaps it. */
int gpuarb_host_alloc(gpuarb_client *client, gpuarb_queue queue, uint64_t bytes,
                      gpuarb_buffer *buffer, void **data);
int gpuarb_buffer_free(gpuarb_client *client, gpuarb_buffer buffer);

/* Gives idle device memory back until the worker's pool reserves at most keep_bytes. */
int gpuarb_trim(gpuarb_client *client, gpuarb_queue queue, uint64_t keep_bytes);

/*
 * The image is PTX, a cubin or a fatbin for CUDA, a code object or an offload bundle for HIP, or a
 * shared object for the CPU back end. -ENOEXEC if the device cannot take it.
 */
int gpuarb_module_load(gpuarb_client *client, gpuarb_queue queue, const void *image, size_t bytes,
                       gpuarb_module *module);
int gpuarb_module_load_file(gpuarb_client *client, gpuarb_queue queue, const char *path,
                            gpuarb_module *module);
int gpuarb_module_unload(gpuarb_client *client, gpuarb_module module);

/* Jobs */

/* A kernel's argument: a pointer into a buffer where value is NULL, otherwise a value. */
struct gpuarb_arg {
    gpuarb_buffer buffer;
    uint64_t offset;
    const void *value;
    size_t value_bytes;
};

#define GPUARB_POINTER(handle) GPUARB_POINTER_AT(handle, 0)
#define GPUARB_POINTER_AT(handle, bytes)                                                           \
    GPUARB_MEMBERS_(gpuarb_arg, .buffer = (handle), .offset = (bytes))
#define GPUARB_VALUE(variable)                                                                     \
    GPUARB_MEMBERS_(gpuarb_arg, .value = &(variable), .value_bytes = sizeof(variable))

enum gpuarb_step_kind {
    GPUARB_STEP_LAUNCH = 1,
    GPUARB_STEP_COPY, /* an upload, a download or a copy, depending on the buffers' kinds */
    GPUARB_STEP_FILL,
};

struct gpuarb_step {
    uint32_t size;
    uint32_t kind;

    /* A launch. Sizes left 0 in grid and block count as 1; with no block the daemon chooses. */
    gpuarb_module module; /* default: the built-in kernels */
    const char *kernel;
    uint32_t grid[3];
    uint32_t block[3];
    uint64_t elements; /* instead of grid: enough blocks for this many threads */
    const struct gpuarb_arg *args;
    uint32_t arg_count;
    uint32_t shared_bytes;

    /* A copy or a fill. */
    gpuarb_buffer to;
    uint64_t to_offset;
    gpuarb_buffer from;
    uint64_t from_offset;
    uint64_t bytes;
    uint64_t value; /* the byte to fill with */

    /*
     * With GPUARB_SLICEABLE, a launch may go in slices along x. args[offset_arg] is a uint32_t that
     * the kernel adds to its block's x; each slice gets it raised by the slice's first block.
     */
    uint32_t flags;
    uint32_t offset_arg;
};

enum {
    GPUARB_SLICEABLE = 1 << 0,
};

#define GPUARB_LAUNCH(...) GPUARB_INIT(gpuarb_step, .kind = GPUARB_STEP_LAUNCH, __VA_ARGS__)
#define GPUARB_COPY(...) GPUARB_INIT(gpuarb_step, .kind = GPUARB_STEP_COPY, __VA_ARGS__)
#define GPUARB_FILL(...) GPUARB_INIT(gpuarb_step, .kind = GPUARB_STEP_FILL, __VA_ARGS__)

/* A new value for one scalar argument of a prepared job, for one start. */
struct gpuarb_patch {
    uint32_t step;
    uint32_t arg;
    const void *value;
    size_t value_bytes;
};

enum {
    GPUARB_OWN_PRIORITY = 1 << 0, /* priority counts even if it is 0 */
    GPUARB_STEP_TIMES = 1 << 1,   /* time each step; costs a few microseconds a step */
};

struct gpuarb_job_options {
    uint32_t size;
    uint32_t flags;

    /* Where not 0, these replace the queue's. */
    int32_t priority;
    uint32_t cus;
    const struct gpuarb_cu_mask *cu_mask;
    int64_t deadline_ns;

    /*
     * Earlier jobs to wait for, by this client's numbers; see gpuarb_job_import() for another
     * client's job. If any does not finish, this job does not run.
     */
    const gpuarb_job *after;
    size_t after_count;

    const struct gpuarb_patch *patches; /* gpuarb_start() only */
    size_t patch_count;

    /*
     * An instant to use in place of deadline_ns. An instant that has passed is no error: the job is
     * then late, or skipped under GPUARB_SKIP_LATE.
     */
    int64_t deadline_at_ns;

    const char *label; /* the caller's own name for the job, for its receipt and for traces */
};

/* Checks and queues a job. After 0, exactly one receipt follows. options and job may be NULL. */
int gpuarb_submit(gpuarb_client *client, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t step_count, const struct gpuarb_job_options *options, gpuarb_job *job);

/* Checks the steps once, for any number of starts. */
int gpuarb_prepare(gpuarb_client *client, gpuarb_queue queue, const struct gpuarb_step *steps,
                   size_t step_count, gpuarb_prepared *prepared);
int gpuarb_prepared_free(gpuarb_client *client, gpuarb_prepared prepared);

/*
 * Queues a prepared job through shared memory, without waiting for the daemon. A start that the
 * daemon refuses ends in a GPUARB_FAILED receipt.
 */
int gpuarb_start(gpuarb_client *client, gpuarb_prepared prepared,
                 const struct gpuarb_job_options *options, gpuarb_job *job);

/* Stops launching the job's steps. The receipt says whether the job was stopped or finished. */
int gpuarb_cancel(gpuarb_client *client, gpuarb_job job);

/*
 * Pipelines. The processes of one named context pass buffers and jobs to each other as tokens. A
 * token is a short string that cannot be guessed; send it by any means. These calls return -EPERM
 * outside a named context and for a token of another context, and -ESTALE for an expired token.
 */

#define GPUARB_TOKEN_BYTES 64

/* The token is valid until the buffer's memory is freed, which waits for every importer. */
int gpuarb_buffer_export(gpuarb_client *client, gpuarb_buffer buffer,
                         char token[GPUARB_TOKEN_BYTES]);

/*
 * Gives a handle to the same memory, for gpuarb_buffer_free() to end. *data is a new mapping of a
 * host buffer, or NULL for a device buffer. bytes and data may be NULL.
 */
int gpuarb_buffer_import(gpuarb_client *client, gpuarb_queue queue, const char *token,
                         gpuarb_buffer *buffer, uint64_t *bytes, void **data);

/* The job may be a lease, and may have ended already. */
int gpuarb_job_export(gpuarb_client *client, gpuarb_job job, char token[GPUARB_TOKEN_BYTES]);

/*
 * Gives the job one of this client's numbers, for use in `after`. Only the exporter gets the job's
 * receipt and can cancel it. An import needs no release.
 */
int gpuarb_job_import(gpuarb_client *client, const char *token, gpuarb_job *job);

/* Leases */

enum gpuarb_runtime {
    GPUARB_NO_STREAM, /* the work is over when gpuarb_lease_end() is called */
    GPUARB_CUDA,
    GPUARB_HIP,
    GPUARB_DEVICE_RUNTIME, /* whichever of the two drives the queue's device */
};

enum {
    GPUARB_KEEP_WAITING = 1 << 2, /* a timeout leaves the lease waiting; see gpuarb_lease_await() */
};

struct gpuarb_lease_options {
    uint32_t size;
    uint32_t flags; /* GPUARB_OWN_PRIORITY, GPUARB_KEEP_WAITING */

    /* Where not 0, these replace the queue's. */
    int64_t deadline_ns;
    int32_t priority;

    uint32_t runtime; /* whose stream this is; the process must have loaded it */
    void *stream;     /* a CUstream, cudaStream_t or hipStream_t; NULL is the default stream */

    /* These are as in struct gpuarb_job_options. */
    int64_t deadline_at_ns;
    const char *label;
};

/*
 * Waits until a GPUARB_LEASED queue may use the device. After 0, launch the work and call
 * gpuarb_lease_end(); exactly one receipt follows. After an error there is no lease and no receipt:
 * -ETIMEDOUT, -ETIME (skipped at its deadline), -ECANCELED, -EBUSY (the queue has 1,024 leases
 * open), -EAGAIN (the daemon has long been stopped), -EDEADLK (the thread holds a later device). A
 * time-out of 0 takes only a grant that needs no waiting. options may be NULL.
 */
int gpuarb_lease_begin(gpuarb_client *client, gpuarb_queue queue,
                       const struct gpuarb_lease_options *options, int64_t timeout_ns,
                       gpuarb_job *job);

/*
 * With GPUARB_KEEP_WAITING, gpuarb_lease_begin() returns -EINPROGRESS in place of -ETIMEDOUT. It
 * sets *job, and the lease keeps its place. This call goes on waiting, in any thread, and has the
 * same results. gpuarb_lease_end() withdraws a lease that is waiting, and no receipt follows.
 */
int gpuarb_lease_await(gpuarb_client *client, gpuarb_job job, int64_t timeout_ns);

/*
 * Does not block: the lease lasts until all the work that is now in its stream has run. If an event
 * cannot be recorded in the stream, the call fails and so does the lease.
 */
int gpuarb_lease_end(gpuarb_client *client, gpuarb_job job);

/* Receipts */

enum gpuarb_outcome {
    GPUARB_OK = 1,
    GPUARB_LATE, /* ran to its end, after its deadline */
    GPUARB_SKIPPED,
    GPUARB_CANCELLED,
    GPUARB_FAILED,
    GPUARB_UNMANAGED, /* a request that ran without the daemon, or outlived it */
};

enum {
    GPUARB_SUSPECT = 1 << 0, /* the job used a buffer that outlived a worker's crash */
};

struct gpuarb_span {
    int64_t start_ns;
    int64_t end_ns;
};

/* An instant is 0 where the job did not get that far. */
struct gpuarb_receipt {
    uint32_t size;
    uint32_t flags;
    gpuarb_job job;
    gpuarb_queue queue;
    uint32_t outcome;
    int32_t error; /* a negative errno value, unless the job is ok or late */
    int64_t release_ns;
    int64_t grant_ns;
    int64_t start_ns; /* on the device */
    int64_t end_ns;
    int64_t deadline_ns;
    int64_t held_ns; /* how long other queues, or their running launches, delayed the job */
    char held_by[64];
    struct gpuarb_cu_mask cu_mask;
    char reason[256];

    /* For GPUARB_STEP_TIMES the caller sets steps and max_steps; the call sets step_count. */
    struct gpuarb_span *steps;
    uint32_t max_steps;
    uint32_t step_count;

    char label[GPUARB_LABEL_BYTES];
};

#define GPUARB_ANY_JOB 0

/*
 * Collects the receipt of a job, or with GPUARB_ANY_JOB the oldest that no thread is waiting for.
 * The library keeps each receipt until it is collected, once. A 0 return means that there is a
 * receipt, not that the job succeeded. -ETIMEDOUT leaves the job running; a time-out of 0 never
 * blocks. -ENOENT for a job never submitted or already collected. A NULL receipt discards it.
 */
int gpuarb_wait(gpuarb_client *client, gpuarb_job job, int64_t timeout_ns,
                struct gpuarb_receipt *receipt);

/* Says that nobody will wait for the job, so that its receipt is not kept. The job still runs. */
int gpuarb_discard(gpuarb_client *client, gpuarb_job job);

/*
 * Returns a descriptor that polls readable when a receipt may be ready or the daemon has gone.
 * Collect with a time-out of 0 until -ETIMEDOUT. It belongs to the client: do not read or close it.
 */
int gpuarb_fd(gpuarb_client *client);

/*
 * These let one thread wait for the receipts and grants of many jobs. First watch a job, and then
 * try gpuarb_wait() or gpuarb_lease_await() with a time-out of 0. When another try may succeed,
 * gpuarb_wait_watched() gives the job's number, once. Watch the job again before that try.
 *
 * gpuarb_wait_watched() writes up to `most` numbers to jobs, and collects no receipt. It returns
 * -ETIMEDOUT if there are none in time. After -EPIPE, try every watched job once more.
 */
int gpuarb_watch(gpuarb_client *client, gpuarb_job job);
int gpuarb_wait_watched(gpuarb_client *client, int64_t timeout_ns, gpuarb_job *jobs, size_t most,
                        size_t *count);

/* "ok", "late", "skipped", "cancelled", "failed" or "unmanaged". */
const char *gpuarb_outcome_name(uint32_t outcome);

/*
 * Requests are leases for a server that must keep serving. A request queue is a GPUARB_LEASED,
 * GPUARB_OUT_OF_ORDER queue with a connection of its own. While there is no daemon, its requests
 * begin at once and run unmanaged, and a thread keeps trying to connect. A forked child that uses
 * the queue gets a connection of its own.
 */
typedef struct gpuarb_request_queue gpuarb_request_queue;
typedef struct gpuarb_request gpuarb_request;

/* Fails if a daemon refuses the contract. With no daemon it succeeds, and zeroes *granted. */
int gpuarb_request_queue_open(const struct gpuarb_options *options,
                              const struct gpuarb_contract *contract, gpuarb_request_queue **queue,
                              struct gpuarb_granted *granted);

/*
 * The first cancels the queue's requests and refuses new ones, while other threads may be using it.
 * The second also frees the queue. Its requests stay valid until they are freed.
 */
void gpuarb_request_queue_close(gpuarb_request_queue *queue);
void gpuarb_request_queue_free(gpuarb_request_queue *queue);

/*
 * These are like gpuarb_lease_begin(), gpuarb_lease_await(), gpuarb_lease_end() and gpuarb_wait(),
 * but never fail for lack of a daemon. The first sets *request if it returns 0 or -EINPROGRESS.
 * Ending a request twice does no harm.
 */
int gpuarb_request_begin(gpuarb_request_queue *queue, const struct gpuarb_lease_options *options,
                         int64_t timeout_ns, gpuarb_request **request);
int gpuarb_request_await(gpuarb_request *request, int64_t timeout_ns);
int gpuarb_request_end(gpuarb_request *request);
int gpuarb_request_wait(gpuarb_request *request, int64_t timeout_ns,
                        struct gpuarb_receipt *receipt);

/*
 * Returns the client of the request's lease and sets *job, for gpuarb_watch(). The client is valid
 * until the request is freed. Returns NULL if the request is unmanaged, and so need not wait.
 */
gpuarb_client *gpuarb_request_lease(const gpuarb_request *request, gpuarb_job *job);

/* A message for the user if this is the first request of an outage to run unmanaged, or NULL. */
const char *gpuarb_request_warning(const gpuarb_request *request);

/* Ends the request, and discards its receipt. No other thread may be using it. NULL is allowed. */
void gpuarb_request_free(gpuarb_request *request);

/*
 * Status and set. These need no client, and socket is as in struct gpuarb_options. *json is what
 * the command of gpuarbctl prints with --json, for gpuarb_text_free() to free.
 */
int gpuarb_status(const char *socket, char **json);

/*
 * The target is the name, id or pattern of runs and queues. With no target, the whole tenant is
 * changed. The terms are written like "priority=50,deadline=20ms,cap=none". json may be NULL.
 */
int gpuarb_set(const char *socket, const char *target, const char *tenant, const char *terms,
               char **json);
void gpuarb_text_free(char *text);

#ifdef __cplusplus
}
#endif

/*
 * C++ compilers warn of every member that an initialiser leaves at zero. clang can be told not to
 * for one expression. g++ cannot, but it makes an exception for the macros of a system header.
 * Both accept designated initialisers before C++20, and are told not to warn of those either.
 */
/* clang-format off */
#ifndef __cplusplus
#define GPUARB_MEMBERS_(type, ...) { __VA_ARGS__ }
#elif defined(__clang__)
#define GPUARB_MEMBERS_(type, ...)                                                                 \
    _Pragma("clang diagnostic push")                                                               \
    _Pragma("clang diagnostic ignored \"-Wmissing-field-initializers\"")                           \
    _Pragma("clang diagnostic ignored \"-Wc++20-designator\"")                                     \
    { __VA_ARGS__ } _Pragma("clang diagnostic pop")
#else
#if __INCLUDE_LEVEL__
#pragma GCC system_header
#endif
#define GPUARB_MEMBERS_(type, ...) (__extension__ ::type{ __VA_ARGS__ })
#endif
/* clang-format on */

#endif
