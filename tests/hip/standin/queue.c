/* Each hardware queue has a thread, which runs the packets of its ring in order. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tests/hip/standin/standin.h"

enum {
    NOTED_ARGUMENT_BYTES = 128,
    BLOCKS_PER_CU = 8,
};

union packet {
    _Atomic uint16_t header;
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    hsa_amd_barrier_value_packet_t barrier_value;
};

struct queue {
    hsa_queue_t public;
    char amd_queue[512]; /* room for ROCr's private fields, which HIP may read */
    _Atomic uint64_t written, read;
    atomic_bool closing;
    pthread_t thread;
    void (*on_error)(hsa_status_t, hsa_queue_t *, void *);
    void *error_data;
    struct cu_set cus, confined_to;
    int priority;
};

static struct queue *queue_of(const hsa_queue_t *queue)
{
    return container_of(queue, struct queue, public);
}

static void report_trap(void *argument)
{
    struct queue *queue = argument;

    note("trap %u", (unsigned)queue->public.id);
    queue->on_error(HSA_STATUS_ERROR_EXCEPTION, &queue->public, queue->error_data);
}

static void note_dispatch(const struct queue *queue, const struct code *code, const void *arguments)
{
    char cus[256], hex[2 * NOTED_ARGUMENT_BYTES + 1] = "";

    for (size_t i = 0; i < MIN(code->twin->argument_bytes, NOTED_ARGUMENT_BYTES); i++)
        snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)arguments)[i]);
    note("dispatch %s queue=%u priority=%d cus=%s arguments=%s", code->name,
         (unsigned)queue->public.id, queue->priority, cu_set_format(&queue->cus, cus, sizeof(cus)),
         hex);
}

/*
 * The built-in kernel `work` has no effect but to take time. To mimic a GPU's parallelism, this
 * runs one thread per block, and one block for every BLOCKS_PER_CU.
 */
static void run_in_parallel(struct dispatch *work)
{
    work->block_size = (struct gpuarb_dim3){ 1, 1, 1 };
    work->grid_size.x = (uint32_t)divide_up(work->grid_size.x, BLOCKS_PER_CU);
}

static void dispatch(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet)
{
    const struct code *code = (const struct code *)(uintptr_t)packet->kernel_object;
    const struct gpuarb_dim3 block = { packet->workgroup_size_x, packet->workgroup_size_y,
                                       packet->workgroup_size_z };

    if (!code->twin) {
        run_blit(code->name, packet->kernarg_address);
        return;
    }
    note_dispatch(queue, code, packet->kernarg_address);

    struct dispatch launch = {
        .kernel = code->twin,
        .arguments = packet->kernarg_address,
        .grid_size = { packet->grid_size_x / block.x, packet->grid_size_y / block.y,
                       packet->grid_size_z / block.z },
        .block_size = block,
        .cus = queue->confined_to,
        .priority = queue->priority,
        .on_trap = report_trap,
        .queue = queue,
    };

    if (strcmp(code->name, "work") == 0)
        run_in_parallel(&launch);
    cus_run(&launch);
}

static unsigned type_of(const union packet *packet)
{
    return packet->header & ((1U << HSA_PACKET_HEADER_WIDTH_TYPE) - 1);
}

/* Runs a packet, and returns the time at which its work began. */
static int64_t run_packet(struct queue *queue, const union packet *packet)
{
    int64_t start_ns = clock_now();

    switch (type_of(packet)) {
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
        dispatch(queue, &packet->dispatch);
        return start_ns;
    case HSA_PACKET_TYPE_BARRIER_AND:
        for (size_t i = 0; i < ARRAY_SIZE(packet->barrier.dep_signal); i++)
            signal_await(packet->barrier.dep_signal[i], HSA_SIGNAL_CONDITION_EQ, -1, 0);
        return clock_now();
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
        signal_await(packet->barrier_value.signal, packet->barrier_value.cond,
                     packet->barrier_value.mask, packet->barrier_value.value);
        return clock_now();
    default:
        give_up("a packet of type %u", type_of(packet));
    }
}

static void *run_queue(void *argument)
{
    struct queue *queue = argument;
    const hsa_signal_t doorbell = queue->public.doorbell_signal;

    for (;;) {
        union packet *packet =
            (union packet *)queue->public.base_address + queue->read % queue->public.size;
        int64_t rung = hsa_signal_load_relaxed(doorbell), start_ns;
        hsa_signal_t done;

        if (type_of(packet) == HSA_PACKET_TYPE_INVALID) {
            if (queue->closing)
                return NULL;
            signal_await(doorbell, HSA_SIGNAL_CONDITION_NE, -1, rung);
            continue;
        }
        start_ns = run_packet(queue, packet);
        done = packet->dispatch.completion_signal; /* in the same place in every packet */
        packet->header = HSA_PACKET_TYPE_INVALID;
        queue->read++;
        signal_complete(done, start_ns);
    }
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_segment_size, uint32_t group_segment_size,
                              hsa_queue_t **queue)
{
    static atomic_uint count;
    union packet *ring = must(aligned_alloc(sizeof(*ring), size * sizeof(*ring)));
    struct queue *made = must(malloc(sizeof(*made)));

    for (uint32_t i = 0; i < size; i++)
        ring[i].header = HSA_PACKET_TYPE_INVALID;
    *made = (struct queue){
        .public = { .type = type,
                    .features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
                    .base_address = ring,
                    .size = size,
                    .id = count++ },
        .on_error = callback,
        .error_data = data,
        .cus = cu_set_range(0, chip.cus),
        .confined_to = cu_set_range(0, chip.cus),
        .priority = HSA_AMD_QUEUE_PRIORITY_NORMAL,
    };
    hsa_signal_create(-1, 0, NULL, &made->public.doorbell_signal);
    if (pthread_create(&made->thread, NULL, run_queue, made) != 0)
        give_up("cannot start a thread");
    note("create %u", (unsigned)made->public.id);
    *queue = &made->public;
    return OK;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue)
{
    note("destroy %u", (unsigned)queue->id);
    queue_of(queue)->closing = true;
    hsa_signal_store_relaxed(queue->doorbell_signal, INT64_MAX);
    pthread_join(queue_of(queue)->thread, NULL);
    hsa_signal_destroy(queue->doorbell_signal);
    free(queue->base_address);
    free(queue_of(queue));
    return OK;
}

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority)
{
    queue_of(queue)->priority = (int)priority;
    return OK;
}

hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t *queue, uint32_t num_cu_mask_count,
                                       const uint32_t *cu_mask)
{
    struct cu_set cus = { 0 };

    for (unsigned cu = 0; cu < MIN(num_cu_mask_count, chip.cus); cu++)
        if (cu_mask[cu / 32] >> cu % 32 & 1)
            cu_set_add(&cus, cu);
    cu_set_for_each (cu, &cus)
        if (chip.rdna && !cu_set_has(&cus, cu ^ 1))
            return UNKNOWN;
    if (cu_set_count(&cus) == 0)
        give_up("a queue with no CUs, which would hang a GPU");
    queue_of(queue)->cus = cus;
    if (!setting_is("STANDIN_IGNORE", "masks"))
        queue_of(queue)->confined_to = cus;
    return OK;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable)
{
    return OK;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t value)
{
    return atomic_fetch_add(&queue_of(queue)->written, value);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue)
{
    return queue_of(queue)->written;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue)
{
    return queue_of(queue)->read;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue)
{
    return queue_of(queue)->read;
}
