/* Reads what the stand-in says has reached the hardware, from this process and its children. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Starts an empty log, for stand-ins that have yet to start. */
void hardware_log_begin(void);

/* HSA's numbers. */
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

/* The latest dispatch of a kernel. Fails the test if there was none. */
struct dispatched last_dispatch(const char *kernel);

/* How many lines so far begin with these words. */
unsigned count_events(const char *words);

/* Counts on no process having ended with queues alive. */
struct queue_count {
    unsigned alive, peak;
};
struct queue_count count_queues(void);
