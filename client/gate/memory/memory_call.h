/*
 * The part of a hooked call that concerns memory. A row of cuda_memory_hooks.h or
 * hip_memory_hooks.h names the steps to take around the driver's function, and their arguments.
 */
#pragma once

#include "client/gate/call.h"
#include "client/gate/memory/allocation.h"

enum {
    CURRENT_DEVICE = -1,
    NO_DEVICE = -2, /* the memory is the host's */
};

struct memory_call;

/* Either step may be NULL. Both run without the memory lock. */
struct memory_steps {
    /* Returns false to keep the call from the driver. `after` is then left out too. */
    bool (*before)(struct memory_call *call);
    void (*after)(struct memory_call *call);
};

struct memory_call {
    struct call_extension extension;
    const struct memory_steps *steps;

    /* The arguments. The steps below say which they use. */
    enum allocation_kind kind;
    int device;
    void *out;       /* where the driver stores the address or handle that it makes */
    uint64_t object; /* the address or handle that the call is about */
    uint64_t bytes;
    size_t *pitch, rows;
    uint64_t address;
    size_t *free, *total;
    const struct cuda_allocation *properties;
    const struct cuda_access *accesses;
    const unsigned *attributes;

    /* What to ask the daemon for if the GPU is full. */
    struct memory_account *wanted_from;
    uint64_t wanted_bytes;
    bool over_limit; /* more room on the GPU would not help */

    /* The steps' own state. */
    struct hooked_call *hooked; /* its `result` is what the program gets */
    const struct memory_vendor *vendor;
    struct memory_account *account;
    struct allocation *allocation;
    struct memory_pool *pool;
    struct list removed;
    size_t old_value;
};

/* allocate.c */
extern const struct memory_steps memory_allocate; /* kind, device, out, bytes; pitch and rows */
extern const struct memory_steps memory_free;     /* kind, object */
extern const struct memory_steps memory_map;      /* address, bytes, object */
extern const struct memory_steps memory_unmap;    /* address, bytes */
extern const struct memory_steps memory_retain;   /* out, address */

/* pools.c */
extern const struct memory_steps pool_allocate; /* out, bytes, object (0: the device's pool) */
extern const struct memory_steps pool_note;     /* out, device */
extern const struct memory_steps pool_destroy;  /* object */
extern const struct memory_steps pools_trim;
extern const struct memory_steps graph_note_allocation;
extern const struct memory_steps graph_launch;  /* object */
extern const struct memory_steps graph_destroy; /* object */

/* implicit.c */
extern const struct memory_steps context_create;  /* out, device */
extern const struct memory_steps context_destroy; /* object */
extern const struct memory_steps primary_retain;  /* out, device */
extern const struct memory_steps primary_release; /* device */
extern const struct memory_steps primary_reset;   /* device */
extern const struct memory_steps module_load;     /* out */
extern const struct memory_steps limit_set;       /* object */

/* sizes.c */
extern const struct memory_steps size_query; /* device, free, total */

/* The call's extension. */
bool memory_call_begin(struct hooked_call *hooked);
void memory_call_end(struct hooked_call *hooked);

/* For the steps. */

/* Sets call->account to that of call->device, and returns it. It is NULL if there is none. */
struct memory_account *memory_call_find_account(struct memory_call *call);

/* Call with the lock. Marks the account as changing until the call ends. */
void memory_call_use_account(struct memory_call *call, struct memory_account *account);

/*
 * Charges the call's account, after giving back idle pool memory if need be. If the bytes do not
 * fit, this tells the user, makes the call's result out-of-memory, and returns false.
 */
bool memory_call_charge(struct memory_call *call, uint64_t bytes);

/* Makes the call's result out-of-memory, and returns false. */
bool memory_call_refuse(struct memory_call *call, uint64_t bytes);

static inline bool memory_call_succeeded(const struct memory_call *call)
{
    return call->hooked->result == 0;
}

/* Reads the address or handle that the driver has made, whatever its type. */
static inline uint64_t memory_call_made(const struct memory_call *call)
{
    uint64_t made;

    memcpy(&made, call->out, sizeof(made));
    return made;
}

/* allocate.c. Call with the lock. */

/* Returns a record for the call's account that is in no table yet, or NULL when out of memory. */
struct allocation *allocation_new(const struct memory_call *call, enum allocation_kind kind);

/* Adds the record to the table, after ending any stale record that has the same addresses. */
void allocation_record(struct allocation *allocation);

/* Refunds and frees the record, because the driver has freed the memory. */
void allocation_end(struct allocation *allocation);

/* For the rows. */

static inline struct hooked_call with_memory(struct hooked_call call, struct memory_call *memory)
{
    memory->extension = (struct call_extension){ memory_call_begin, memory_call_end };
    call.extension = &memory->extension;
    return call;
}

/* Multiplies sizes from the program. A product that overflows passes every limit. */
static inline uint64_t size_product(uint64_t a, uint64_t b)
{
    uint64_t product;

    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline int device_at(unsigned allocation_type, unsigned location_type, int id)
{
    if (location_type == LOCATION_TYPE_DEVICE)
        return id;
    return allocation_type == ALLOCATION_TYPE_MANAGED ? CURRENT_DEVICE : NO_DEVICE;
}

/* The size of an array's texels. The driver's padding is found by measuring, as implicit memory. */
uint64_t array_bytes(size_t width, size_t height, size_t depth, size_t texel_bytes, unsigned levels,
                     unsigned flags);
unsigned array_format_bytes(unsigned format);

#define WITH_MEMORY(call, ...) with_memory(call, &(struct memory_call){ .steps = &__VA_ARGS__ })
#define MEMORY_CALL(...) WITH_MEMORY(plain_call(CALL_PASS, NULL), __VA_ARGS__)
#define STREAM_MEMORY_CALL(...) WITH_MEMORY(plain_call(CALL_PASS, stream), __VA_ARGS__)
#define ALLOCATE_CALL(kind_, out_, ...)                                                            \
    MEMORY_CALL(memory_allocate, .kind = (kind_), .device = CURRENT_DEVICE, .out = (out_),         \
                .bytes = __VA_ARGS__)
#define PITCHED_CALL(out_, pitch_, width, rows_)                                                   \
    ALLOCATE_CALL(ALLOCATION_LINEAR, out_, size_product(width, rows_), .pitch = (pitch_),          \
                  .rows = (rows_))
#define FREE_CALL(kind_, object_)                                                                  \
    MEMORY_CALL(memory_free, .kind = (kind_), .object = (uintptr_t)(object_))
#define DEVICE_IN(properties)                                                                      \
    ((properties)                                                                                  \
         ? device_at((properties)->type, (properties)->location.type, (properties)->location.id)   \
         : NO_DEVICE)
#define ARRAY_2D_BYTES(shape)                                                                      \
    ((shape) ? array_bytes((shape)->width, (shape)->height, 1, TEXEL_BYTES(shape), 1, 0) : 0)
#define ARRAY_3D_BYTES(shape, levels)                                                              \
    ((shape) ? array_bytes((shape)->width, (shape)->height, (shape)->depth, TEXEL_BYTES(shape),    \
                           levels, (shape)->flags)                                                 \
             : 0)
#define TEXEL_BYTES(shape) ((size_t)array_format_bytes((shape)->format) * (shape)->channels)
#define LOAD_MODULE_CALL MEMORY_CALL(module_load, .out = module)
#define GRAPH_LAUNCH_CALL                                                                          \
    WITH_MEMORY(launch_call(LAUNCH_GRAPH, graph, 0, 0, 0, stream), graph_launch,                   \
                .object = (uintptr_t)graph)

/* Every version of a graph node's parameters starts with the node's type. */
#define GRAPH_NODE_CALL(parameters)                                                                \
    ((parameters) && *(const unsigned *)(parameters) == GRAPH_NODE_ALLOCATES                       \
         ? MEMORY_CALL(graph_note_allocation)                                                      \
         : plain_call(CALL_PASS, NULL))
