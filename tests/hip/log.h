/* Reads the stand-in's log of what this process and its children sent to the hardware. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Empties the log. Only stand-ins that start after the first call write to it. */
void hardware_log_begin(void);

/* Queue priorities, as HSA numbers them. */
enum {
    QUEUE_LOW,
    QUEUE_NORMAL,
    QUEUE_HIGH,
};

struct dispatched {
    unsigned queue, priority;
    char cus[256];
    char arguments[260]; /* in hexadecimal */
};

/* Returns the latest dispatch of a kernel. Fails the test if there was none. */
struct dispatched last_dispatch(const char *kernel);

/* Counts the log's lines that begin with these words. */
unsigned count_events(const char *words);

/*
 * Counts of hardware queues. They are wrong if a process has ended without destroying its queues.
 */
struct queue_count {
    unsigned alive, peak;
};
struct queue_count count_queues(void);
