#include "daemon/usage/meter.h"

#include "base/log.h"
#include "daemon/state/gated_memory.h"

int64_t usage_time_ms(int64_t instant)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return MAX(now.tv_sec * SEC + now.tv_nsec - (clock_now() - instant), 0) / MSEC;
}

static void add_reading(struct daemon *daemon, struct usage_record record, uint64_t bytes,
                        int64_t since_ns, int64_t now)
{
    const struct usage_amounts *amounts = &record.amounts;

    record.amounts.memory_kib_seconds =
        (uint64_t)mul_div((int64_t)(bytes / KIB), now - since_ns, SEC);
    if (!amounts->gpu_ns && !amounts->memory_kib_seconds && !amounts->jobs)
        return;
    record.start_ms = usage_time_ms(since_ns);
    record.end_ms = record.start_ms + MAX((now - since_ns) / MSEC, 1);
    if (usage_table_add_within(daemon->meters->readings, USAGE_NAMES_MAX, 0, &record) < 0)
        log_warning("some usage of tenant %s is not recorded: out of memory", record.tenant);
}

void usage_meter_open(struct usage_meter *meter, const struct object *queue, const char *name,
                      unsigned device)
{
    *meter = (struct usage_meter){ .tenant = queue->client->tenant,
                                   .queue_id = queue->id,
                                   .device = device };
    list_init(&meter->in_active);
    snprintf(meter->class_name, sizeof(meter->class_name), "%s", queue->client->class_name);
    snprintf(meter->queue, sizeof(meter->queue), "%s", name);
}

void usage_meter_activate(struct usage_meter *meter)
{
    meter->since_ns = clock_now();
    list_append(&meter->tenant->daemon->meters->active, &meter->in_active);
}

void usage_meter_hold(struct usage_meter *meter, const struct usage_meter *of_queue, uint64_t bytes)
{
    *meter = *of_queue;
    meter->amounts = (struct usage_amounts){ 0 };
    meter->bytes = bytes;
    usage_meter_activate(meter);
}

/* A reload can change the class. Memory that outlives its queue keeps the queue's last class. */
void usage_meter_read(struct usage_meter *meter)
{
    struct daemon *daemon = meter->tenant->daemon;
    const struct object *queue = map_get(&daemon->queues, meter->queue_id);
    const struct usage_record record = {
        .device = meter->device,
        .amounts = meter->amounts,
        .tenant = meter->tenant->name,
        .class_name = meter->class_name,
        .queue = meter->queue,
    };
    int64_t now = clock_now();

    if (queue)
        snprintf(meter->class_name, sizeof(meter->class_name), "%s", queue->client->class_name);
    add_reading(daemon, record, meter->bytes, meter->since_ns, now);
    meter->amounts = (struct usage_amounts){ 0 };
    meter->since_ns = now;
    list_remove(&meter->in_active);
    if (meter->bytes)
        list_append(&daemon->meters->active, &meter->in_active);
}

void usage_meter_close(struct usage_meter *meter)
{
    if (!meter->tenant || !list_linked(&meter->in_active))
        return;
    usage_meter_read(meter);
    list_remove(&meter->in_active);
}

void usage_sample_gated_memory(struct daemon *daemon)
{
    int64_t since_ns = daemon->meters->sampled_ns, now = clock_now();

    daemon->meters->sampled_ns = 0;
    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon) {
        list_for_each (memory, &tenant->gated_memory, struct gated_memory, in_tenant) {
            const struct client *owner = memory->owner;
            const struct usage_record record = {
                .device = memory->device->index,
                .tenant = tenant->name,
                .class_name = owner->class_name,
                .queue = memory->run ? memory->run->name : memory->name,
            };

            add_reading(daemon, record, gated_memory_resident(memory), since_ns ? since_ns : now,
                        now);
            daemon->meters->sampled_ns = now;
        }
    }
}
