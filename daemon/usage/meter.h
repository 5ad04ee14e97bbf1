/*
 * A meter counts the usage of one queue, or of some memory that the queue asked for. Counting is an
 * addition; names are looked at only when the meter is read.
 */
#pragma once

#include "daemon/connection/object.h"
#include "daemon/usage/record.h"

enum {
    /* Clients choose the names of queues, so this bounds the names that are kept in memory. */
    USAGE_NAMES_MAX = 8192,
};

/* All of a daemon's meters, and what has been read from them. */
struct usage_meters {
    struct list active; /* the meters that hold memory, or have counted since they were read */
    struct usage_table *readings;
    int64_t sampled_ns; /* when gated programs' memory was last read; 0 while there is none */
};

/* A zeroed meter is closed. */
struct usage_meter {
    struct list in_active;
    struct tenant *tenant; /* the meter's owner keeps it alive */
    uint64_t queue_id;
    unsigned device;
    char class_name[NAME_MAX_BYTES + 1], queue[NAME_MAX_BYTES + 1];

    int64_t since_ns;
    struct usage_amounts amounts;
    uint64_t bytes;
};

void usage_meter_open(struct usage_meter *meter, const struct object *queue, const char *name,
                      unsigned device);

/* Makes a new meter with the names of the queue's meter, which counts these bytes until closed. */
void usage_meter_hold(struct usage_meter *meter, const struct usage_meter *of_queue,
                      uint64_t bytes);
void usage_meter_close(struct usage_meter *meter);

void usage_meter_activate(struct usage_meter *meter);

/* Returns the amounts, for the caller to add to. */
static inline struct usage_amounts *usage_meter_count(struct usage_meter *meter)
{
    if (!list_linked(&meter->in_active))
        usage_meter_activate(meter);
    return &meter->amounts;
}

/* Moves what the meter has counted to the readings. The meter stays active if it holds memory. */
void usage_meter_read(struct usage_meter *meter);

/* Adds the gated programs' memory since the last call to the readings. */
void usage_sample_gated_memory(struct daemon *daemon);

/* Converts an instant to the time of day, in milliseconds since 1970. */
int64_t usage_time_ms(int64_t instant);
