#include "client/gate/swap/orders.h"

#include <stdlib.h>
#include <string.h>

#include "client/gate/connection.h"
#include "client/gate/memory/room.h"
#include "client/gate/rejoin.h"
#include "client/gate/swap/eviction.h"
#include "client/gate/swap/move.h"
#include "client/gate/swap/unmovable.h"

/* Spare host buffers make the next eviction faster, but are not worth keeping for ever. */
#define KEEP_SPARE_NS (600 * SEC)

/* Field numbers in gpuarb.proto. */
enum {
    REQUEST_REPORT_RESIDENCY = 40,
    REPORT_DEVICE = 1,
    REPORT_MOVABLE = 2,
    REPORT_SWAPPED = 3,
    REPORT_HOST = 4,
    REPORT_RETURN_SHORT = 5,
    REPORT_UNMOVABLE = 6,
    REPORT_FINISHED_ORDER = 7,
    REPORT_FAILURE = 8,
    REPORT_HEARTBEAT = 9,

    REPLY_SWAP_ORDER = 40,
    ORDER_NUMBER = 1,
    ORDER_EVICT = 2,
    ORDER_UNTIL = 3,
    ORDER_PREPARE = 4,
    ORDER_HOST_LIMIT = 5,

    REPORT_BYTES_MAX = 2 * sizeof(struct reason) + 256,
};

struct order_channel {
    struct swap_gpu *gpu;
    struct protocol_client orders;
    uint64_t prepare_bytes, host_limit;
    int64_t keep_spare_until;

    /* The memory lock guards the rest. `reports` is the same socket, for any thread to write to. */
    bool connected;
    struct protocol_client reports;
    uint64_t return_short_bytes, finished_order;
    struct reason failure;
    uint8_t last_report[REPORT_BYTES_MAX];
    size_t last_report_bytes;
};

static uint8_t *put_report(const struct order_channel *channel, uint8_t *at)
{
    const struct swap_gpu *gpu = channel->gpu;
    const char *obstacle = unmovable_obstacle(gpu), *failure = channel->failure.text;
    uint64_t swapped = gpu->swapped_bytes;

    at = put_bytes(at, REPORT_DEVICE, gpu->account->uuid, strlen(gpu->account->uuid));
    at = put_field(at, REPORT_MOVABLE, WIRE_VARINT, obstacle ? 0 : gpu->bytes - swapped);
    at = put_field(at, REPORT_SWAPPED, WIRE_VARINT, swapped);
    at = put_field(at, REPORT_HOST, WIRE_VARINT, gpu->host_bytes);
    at = put_field(at, REPORT_RETURN_SHORT, WIRE_VARINT, MIN(channel->return_short_bytes, swapped));
    if (obstacle)
        at = put_bytes(at, REPORT_UNMOVABLE, obstacle, strlen(obstacle));
    at = put_field(at, REPORT_FINISHED_ORDER, WIRE_VARINT, channel->finished_order);
    at = put_field(at, REPORT_HEARTBEAT, WIRE_VARINT, gpu->heartbeat);
    return put_bytes(at, REPORT_FAILURE, failure, strlen(failure));
}

/* A report that cannot be sent now goes with the thread's next pass. */
void orders_report(struct swap_gpu *gpu)
{
    struct order_channel *channel = gpu->orders;
    uint8_t *report, *end;
    size_t bytes;

    if (!channel || !channel->connected)
        return;
    report = channel->reports.packet;
    end = put_report(channel, report);
    bytes = (size_t)(end - report);
    if (bytes == channel->last_report_bytes && memcmp(report, channel->last_report, bytes) == 0)
        return;
    memcpy(channel->last_report, report, bytes);
    channel->last_report_bytes =
        protocol_send(&channel->reports, 0, REQUEST_REPORT_RESIDENCY, end, -1) == 0 ? bytes : 0;
}

static void carry_out(struct order_channel *channel, struct wire_field order)
{
    uint64_t number = wire_find_number(order, ORDER_NUMBER);
    int64_t until = (int64_t)wire_find_number(order, ORDER_UNTIL) - channel->orders.clock_offset_ns;
    struct reason failure = { "" };

    channel->prepare_bytes = wire_find_number(order, ORDER_PREPARE);
    channel->host_limit = wire_find_number(order, ORDER_HOST_LIMIT);
    if (!number)
        return;
    if (clock_now() >= until)
        reason_set(&failure, "it was stopped");
    else
        eviction_run(channel->gpu, wire_find_number(order, ORDER_EVICT), channel->host_limit, until,
                     &failure);
    memory_lock();
    channel->finished_order = number;
    channel->failure = failure;
    orders_report(channel->gpu);
    memory_unlock();
    channel->keep_spare_until = clock_now() + KEEP_SPARE_NS;
}

/* Brings the daemon up to date, and adds or drops one spare buffer. Returns whether it did that. */
static bool tend(struct order_channel *channel)
{
    struct swap_gpu *gpu = channel->gpu;
    uint64_t swapped = gpu->swapped_bytes, short_bytes = 0;
    bool changed = false;

    unmovable_check_imports();
    swap_lock_contexts();
    if (swapped && !unmovable_reason())
        short_bytes = room_shortfall(gpu->account, swapped);
    if (swapped || channel->prepare_bytes)
        channel->keep_spare_until = clock_now() + KEEP_SPARE_NS;
    memory_lock();
    if (!unmovable_obstacle(gpu))
        changed = clock_now() < channel->keep_spare_until
                      ? move_add_spare(gpu, channel->prepare_bytes, channel->host_limit)
                      : move_drop_spare(gpu);
    channel->return_short_bytes = short_bytes;
    orders_report(gpu);
    memory_unlock();
    swap_unlock_contexts();
    return changed;
}

static void set_connected(struct order_channel *channel, bool connected)
{
    memory_lock();
    channel->connected = connected;
    channel->reports.socket = channel->orders.socket;
    channel->reports.socket_identity = channel->orders.socket_identity;
    channel->prepare_bytes = channel->finished_order = channel->last_report_bytes = 0;
    memory_unlock();
}

static bool join_daemon(void *argument)
{
    struct order_channel *channel = argument;

    if (rejoin_connect(&channel->orders))
        set_connected(channel, true);
    return channel->connected;
}

/* An Error in answer to a report changes nothing. */
static void follow_daemon(void *argument)
{
    struct order_channel *channel = argument;
    struct reason unused;
    int r;

    do {
        channel->orders.until = clock_now() + (tend(channel) ? 0 : RENEW_EVERY_NS);
        r = protocol_receive(&channel->orders, REPLY_SWAP_ORDER, &unused);
        if (r == 0)
            carry_out(channel, channel->orders.answer);
    } while (r != -EPIPE);
    set_connected(channel, false);
    protocol_close(&channel->orders);
}

/* Spare buffers expire even while there is no daemon. */
static void tend_without_daemon(void *channel)
{
    while (tend(channel))
        continue;
}

static void *serve(void *argument)
{
    static const struct rejoin_steps steps = { "gpuarb-swap", RENEW_EVERY_NS, join_daemon,
                                               follow_daemon, tend_without_daemon };
    struct order_channel *channel = argument;

    rejoin_forever(&steps, channel, channel->connected);
}

/* The first report is made here, so that the first allocation already counts as swappable. */
void orders_start(struct swap_gpu *gpu)
{
    struct order_channel *channel = calloc(1, sizeof(*channel));
    bool started;

    if (!channel)
        return;
    channel->gpu = gpu;
    join_daemon(channel);
    memory_lock();
    gpu->orders = channel;
    orders_report(gpu);
    memory_unlock();
    gate_lock();
    started = gate_start_thread(serve, channel, "its memory will stay on the GPU");
    gate_unlock();
    if (!started)
        unmovable_note("it could not start a thread");
}
