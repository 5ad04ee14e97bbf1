/*
 * Plays a trace through the simulator and keeps what ran when. At every instant of every test it
 * checks that the device is not idle without a reason, that nobody is on another's partition, and
 * that no two contexts with short time slices both have work; at the end, that every job has had
 * one receipt.
 */
#pragma once

#include "tests/test.h"

#include "client/lab/simulator/simulate.h"

/* Lines of a trace, with ' for ". Terms are empty or start with a comma. */
#define TENANT(name, terms) "{'type':'tenant','name':'" name "'" terms "}\n"
#define QUEUE(name, terms) "{'type':'queue','name':'" name "'" terms "}\n"
#define JOBS(queue, terms, steps)                                                                  \
    "{'type':'job','queue':'" queue "'" terms ",'steps':[" steps "]}\n"
#define KERNELS(count, ns) "{'count':" #count ",'kernel_ns':" #ns "}"

/* These replace the last play's results. try_play() returns what the simulator does. */
int try_play(struct sim_config config, const char *trace, struct reason *why);
void play_on(const struct machine *machine, const struct policy *policy, const char *trace);
void play_without_preemption(const char *trace); /* on the modelled GPU */
int forget_play(void **state);

static inline void play(const char *trace)
{
    play_on(&ideal_machine, &policy_arbiter, trace);
}

static inline void play_modelled(const char *trace)
{
    play_on(&hopper_machine, &policy_arbiter, trace);
}

/* Fails, after printing the last play's trace as `gpuarbctl replay --simulate` takes it. */
#define fail_play(...)                                                                             \
    do {                                                                                           \
        print_trace();                                                                             \
        fail_msg(__VA_ARGS__);                                                                     \
    } while (0)
void print_trace(void);

const struct replay_plan *played_plan(void);
bool used_a_short_slice(void); /* whether a context with such a slice had work */
const struct job_result *result_of(const char *queue, size_t job);
int64_t latency_of(const char *queue, size_t job);
uint64_t count_outcomes(const char *queue, enum gpuarb_outcome outcome);

/* How long the queue had the device between two instants of the trace. */
int64_t time_of(const char *queue, int64_t from_ns, int64_t until_ns);
int64_t billed_to(const char *queue); /* in all, as the arbiter counted it */
struct cu_set cus_of(const char *queue);

/* A line for each queue, with a cell for each millisecond: its job's last digit, or a dot. */
void assert_timeline(const char *expected);
