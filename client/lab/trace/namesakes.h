/*
 * Names are unique in a trace, so a recording calls the queues that had one name "camera",
 * "camera#2" and so on. Such queues are namesakes. Only recorded queues have namesakes.
 */
#pragma once

#include "client/lab/trace/trace.h"

/* Returns the namesake that kept the name, which may be the queue itself. */
const struct trace_queue *namesakes_first(const struct trace *trace,
                                          const struct trace_queue *queue);

/* Returns the last of the first queue's namesakes that has jobs, or else that queue. */
const struct trace_queue *namesakes_newest(const struct trace *trace,
                                           const struct trace_queue *first);

/* For a word such as "camera#1", returns the queue "camera". Returns NULL for any other word. */
const struct trace_queue *namesakes_find_number_one(const struct trace *trace, const char *word);

/*
 * Returns a flag for each of the trace's queues, which is set for this queue and its restarts. A
 * restart is a namesake of the same program whose releases all came before or after this queue's.
 * The caller frees the array. Returns NULL when out of memory.
 */
bool *namesakes_mark_restarts(const struct trace *trace, const struct trace_queue *queue);

/* Returns the length of a name without its suffix, if it has one. */
size_t namesakes_stem_length(const char *name);
