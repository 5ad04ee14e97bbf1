/* Models the copy engines, with a thread for each copy. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tests/hip/standin/newer_hsa.h"

enum {
    DEPENDENCIES_MAX = 16,
};

struct copy {
    void *to;
    const void *from;
    size_t bytes;
    hsa_signal_t done, after[DEPENDENCIES_MAX];
};

static void *run_copy(void *argument)
{
    struct copy *copy = argument;
    int64_t start_ns;

    for (size_t i = 0; i < DEPENDENCIES_MAX; i++)
        signal_await(copy->after[i], HSA_SIGNAL_CONDITION_EQ, -1, 0);
    start_ns = clock_now();
    memmove(copy->to, copy->from, copy->bytes);
    signal_complete(copy->done, start_ns);
    free(copy);
    return NULL;
}

hsa_status_t hsa_amd_memory_async_copy(void *dst, hsa_agent_t dst_agent, const void *src,
                                       hsa_agent_t src_agent, size_t size, uint32_t num_dep_signals,
                                       const hsa_signal_t *dep_signals,
                                       hsa_signal_t completion_signal)
{
    struct copy *copy;

    if (num_dep_signals > DEPENDENCIES_MAX)
        give_up("a copy waits for %u signals", num_dep_signals);
    copy = must(malloc(sizeof(*copy)));
    *copy = (struct copy){ .to = dst, .from = src, .bytes = size, .done = completion_signal };
    for (uint32_t i = 0; i < num_dep_signals; i++)
        copy->after[i] = dep_signals[i];
    start_thread(run_copy, copy);
    return OK;
}

NEWER(hsa_amd_memory_async_copy_on_engine, void *to, hsa_agent_t to_agent, const void *from,
      hsa_agent_t from_agent, size_t bytes, uint32_t count, const hsa_signal_t *after,
      hsa_signal_t done, int engine, bool force)
{
    return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, count, after, done);
}

NEWER(hsa_amd_memory_copy_engine_status, hsa_agent_t to, hsa_agent_t from, uint32_t *free_engines)
{
    *free_engines = 0x3;
    return OK;
}

hsa_status_t hsa_memory_copy(void *dst, const void *src, size_t size)
{
    memmove(dst, src, size);
    return OK;
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool enable)
{
    return OK;
}
