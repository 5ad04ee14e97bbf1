#include "daemon/worker/stream_pool.h"

#include <assert.h>
#include <stdlib.h>

#include "daemon/worker/worker.h"

#define PUT_OFF_MAX_NS (100 * MSEC)

static_assert(STREAM_DEPTH - PACER_DEPTH >= 0, "a stream must hold what the pacer admits");

void lanes_init(struct lanes *lanes, unsigned limit)
{
    *lanes = (struct lanes){ .limit = limit };
    list_init(&lanes->busy);
    list_init(&lanes->idle);
}

static uint32_t *counter_of(struct lanes *lanes, enum lane_use use)
{
    return use == LANE_COMPUTE ? &lanes->counters.compute_streams
                               : &lanes->counters.transfer_streams;
}

static unsigned lane_count(const struct lanes *lanes)
{
    return lanes->counters.compute_streams + lanes->counters.transfer_streams;
}

static bool matches(const struct lane *lane, struct lane_key key)
{
    return lane->use == key.use && lane->spec.level == key.level &&
           (key.cus ? cu_set_equal(&lane->spec.cus, key.cus) : !lane->spec.masked);
}

static int create_lane(struct lanes *lanes, struct lane_key key, struct lane **created,
                       struct reason *why)
{
    struct lane *lane = calloc(1, sizeof(*lane));
    int r;

    if (!lane)
        return fail_no_memory(why);
    lane->use = key.use;
    lane->spec = (struct stream_spec){
        .transfer = key.use != LANE_COMPUTE,
        .masked = key.cus,
        .level = key.level,
        .cus = key.cus ? *key.cus : cu_set_range(0, device.info.cus.count),
    };
    r = device.backend->stream_create(&lane->spec, &lane->stream, why);
    if (r < 0) {
        free(lane);
        return r == -EAGAIN ? -EBUSY : r;
    }
    list_append(&lanes->idle, &lane->in_pool);
    ++*counter_of(lanes, key.use);
    *created = lane;
    return 0;
}

static bool destroy_idle_lanes(struct lanes *lanes, unsigned keep)
{
    unsigned before = lane_count(lanes);
    struct lane *lane;

    while (lane_count(lanes) > keep && (lane = list_pop(&lanes->idle, struct lane, in_pool))) {
        device.backend->stream_destroy(lane->stream);
        --*counter_of(lanes, lane->use);
        free(lane);
    }
    return lane_count(lanes) < before;
}

bool lanes_shrink(struct lanes *lanes)
{
    return destroy_idle_lanes(lanes, lanes->limit);
}

int32_t lanes_top_priority(const struct lanes *lanes)
{
    int32_t top = INT32_MIN;

    list_for_each (lane, &lanes->busy, struct lane, in_pool)
        top = MAX(top, lane->flights[lane->pacer.first].priority);
    return top;
}

/* Making a partition stalls the runner, so it waits a while for higher work to end. */
static bool put_off(struct lanes *lanes, struct lane_key key)
{
    int64_t now = clock_now();

    if (!key.cus || !device.info.calls_stall)
        return false;
    if (!lanes->put_off_since_ns)
        lanes->put_off_since_ns = now;
    if (lanes_top_priority(lanes) > key.priority && now - lanes->put_off_since_ns < PUT_OFF_MAX_NS)
        return true;
    lanes->put_off_since_ns = 0;
    return false;
}

int lanes_find(struct lanes *lanes, uint64_t queue, struct lane_key key, struct lane **lane,
               struct reason *why)
{
    bool top = key.level + 1 == device.info.priority_levels;
    unsigned busy = 0;

    if (key.cus && !device.info.masks_keep_priority)
        key.level = 0;
    list_for_each (own, &lanes->busy, struct lane, in_pool) {
        if (own->flights[own->pacer.first].queue == queue && matches(own, key)) {
            *lane = own;
            return 0;
        }
        busy++;
    }
    if (busy > 0 && busy + (top ? 0 : 1) >= lanes->limit)
        return -EAGAIN;

    /* The most recently used first: a graph runs soonest on the stream that it last ran on. */
    for (struct list *link = lanes->idle.prev; link != &lanes->idle; link = link->prev) {
        *lane = container_of(link, struct lane, in_pool);
        if (matches(*lane, key))
            return 0;
    }
    if (put_off(lanes, key))
        return -EAGAIN;
    destroy_idle_lanes(lanes, lanes->limit - 1);
    return create_lane(lanes, key, lane, why);
}

int lane_submit(struct lanes *lanes, struct lane *lane, const struct operation *operation,
                unsigned timing, int64_t cost_ns, const struct flight *flight, struct reason *why)
{
    int r = device.backend->submit(lane->stream, operation, timing, why);

    if (r < 0)
        return r;
    if (lane->pacer.count == 0)
        list_move_to_end(&lanes->busy, &lane->in_pool);
    lane->flights[(lane->pacer.first + lane->pacer.count) % PACER_DEPTH] = *flight;
    pacer_launched(&lane->pacer, cost_ns, clock_now());
    lanes->counters.launches++;
    lanes->counters.graph_launches += operation->kind == OPERATION_GRAPH;
    return 0;
}

bool lane_poll(struct lanes *lanes, struct lane *lane, struct flight *flight, struct span *span)
{
    int64_t now = clock_now();
    struct reason why;
    int r = device.backend->poll(lane->stream, span, &why);

    if (r < 0)
        worker_fault(&why);
    *flight = lane->flights[lane->pacer.first];
    pacer_meter(&lane->pacer, flight->usage, r > 0, now);
    if (r == 0) {
        pacer_still_running(&lane->pacer, now);
        return false;
    }
    pacer_finished(&lane->pacer, now);
    if (lane->pacer.count == 0)
        list_move_to_end(&lanes->idle, &lane->in_pool);
    if (list_empty(&lanes->busy))
        lanes->put_off_since_ns = 0; /* the job that waited may have gone */
    return true;
}
