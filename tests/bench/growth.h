/*
 * The group `growth`. Each row does one kind of work at some size and at ten times that size, and
 * compares the costs. To add a row, write its function and add a line to GROWTH_TABLE.
 */
#pragma once

#include <stdio.h>

#include "tests/bench/rows.h"

struct cost {
    double cpu_s;    /* of the whole work, without the time to prepare its input */
    double peak_mib; /* 0 if it is not measured */
};

/* Does the work at this size. It runs in a process of its own, so it need free nothing. */
typedef int growth_work(unsigned size, struct cost *cost, struct reason *why);

/*
 * The columns are the row's name, its function, the smaller size, what the size counts, and the
 * factor by which peak memory may grow (0 for no goal).
 */
/* clang-format off */
#define GROWTH_TABLE(ROW) \
    ROW("tenants", simulate_tenants, 2000, "tenants", 10) \
    ROW("cu-queues", simulate_cu_queues, 2000, "queues", 10) \
    ROW("periodic-queues", simulate_periodic_queues, 200, "queues", 10) \
    ROW("unarbitrated", simulate_unarbitrated, 200, "queues", 10) \
    ROW("backlog", simulate_falling_deadlines, 3000, "jobs", 10) \
    ROW("long-chain", simulate_chain_across_queues, 3000, "jobs", 10) \
    ROW("unordered-chain", simulate_unordered_chain, 3000, "jobs", 10) \
    ROW("laps", simulate_laps, 60, "seconds", 3) \
    ROW("explain", explain_busy_queues, 200, "queues", 10) \
    ROW("brief-clients", record_brief_clients, 5000, "clients", 4) \
    ROW("streams", launch_on_streams, 100, "streams", 10) \
    ROW("holes", allocate_among_holes, 5000, "buffers", 0)
/* clang-format on */

#define GROWTH_DECLARE(name, work, ...) growth_work work;
GROWTH_TABLE(GROWTH_DECLARE)

/* Makes an entry of the table in rows.c. */
#define GROWTH_AS_ROW(name, ...) { name, measure_growth_row, "growth" },

void measure_growth_row(void);

/* Opens a file with no name in the build folder, to hold a command's input. */
int growth_open_input(FILE **input, struct reason *why);

/*
 * Runs gpuarbctl with these arguments, which end with NULL, and discards its output. The command
 * reads `input` from the start as its standard input, unless `input` is NULL.
 */
int growth_run_ctl(const char *const *arguments, FILE *input, struct cost *cost,
                   struct reason *why);

/* The two halves of growth_run_ctl(), for work that goes on beside the command. */
pid_t growth_start_ctl(const char *const *arguments, FILE *input);
int growth_await_ctl(pid_t pid, const char *command, struct cost *cost, struct reason *why);

/* The CPU time of the calling thread, for work that runs in the benchmark's own process. */
double growth_cpu_s(void);
