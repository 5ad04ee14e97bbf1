/* Signals, and the thread that runs their asynchronous handlers. */
#include <pthread.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/spin.h"
#include "tests/hip/standin/standin.h"

/* HIP reads and writes the first 64 bytes, which are laid out as amd_signal_t. */
struct signal {
    _Alignas(64) int64_t kind;
    _Atomic int64_t value;
    uint64_t unused[2];
    int64_t start_ns, end_ns;
    _Alignas(64) atomic_uint changes;
    atomic_uint sleepers, handlers;
    struct list link;
};

struct handler {
    struct list link;
    struct signal *signal;
    hsa_signal_condition_t condition;
    int64_t value;
    hsa_amd_signal_handler call;
    void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/*
 * Signals are reused but never freed, since a thread that completed one may still be waking
 * waiters.
 */
static struct list spares = { &spares, &spares };
static struct list handlers = { &handlers, &handlers };
static atomic_uint handler_news;

static struct signal *signal_of(hsa_signal_t signal)
{
    return (struct signal *)(uintptr_t)signal.handle;
}

static bool holds(hsa_signal_condition_t condition, int64_t value, int64_t compared)
{
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
        return value == compared;
    case HSA_SIGNAL_CONDITION_NE:
        return value != compared;
    case HSA_SIGNAL_CONDITION_LT:
        return value < compared;
    default:
        return value >= compared;
    }
}

static void wake_handlers(void)
{
    handler_news++;
    futex_wake(&handler_news);
}

static void announce(struct signal *signal)
{
    signal->changes++;
    if (signal->sleepers > 0)
        futex_wake(&signal->changes);
    if (signal->handlers > 0)
        wake_handlers();
}

static int64_t wait_until(struct signal *signal, hsa_signal_condition_t condition, int64_t mask,
                          int64_t compared, int64_t until)
{
    int64_t value;

    signal->sleepers++;
    for (;;) {
        unsigned changes = signal->changes;

        value = signal->value;
        if (holds(condition, value & mask, compared) || clock_now() >= until)
            break;
        futex_wait(&signal->changes, changes, until);
    }
    signal->sleepers--;
    return value;
}

void signal_await(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t mask,
                  int64_t value)
{
    if (signal.handle)
        wait_until(signal_of(signal), condition, mask, value, NEVER);
}

void signal_complete(hsa_signal_t signal, int64_t start_ns)
{
    if (!signal.handle)
        return;
    signal_of(signal)->start_ns = start_ns;
    signal_of(signal)->end_ns = clock_now();
    hsa_signal_subtract_relaxed(signal, 1);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                               const hsa_agent_t *consumers, hsa_signal_t *signal)
{
    struct signal *made;

    pthread_mutex_lock(&lock);
    made = list_pop(&spares, struct signal, link);
    pthread_mutex_unlock(&lock);
    if (!made) {
        made = must(aligned_alloc(_Alignof(struct signal), sizeof(*made)));
        *made = (struct signal){ .kind = 1 };
    }
    made->value = initial_value;
    signal->handle = (uintptr_t)made;
    return OK;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                                   const hsa_agent_t *consumers, uint64_t attributes,
                                   hsa_signal_t *signal)
{
    return hsa_signal_create(initial_value, num_consumers, consumers, signal);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal)
{
    pthread_mutex_lock(&lock);
    if (signal.handle && signal_of(signal)->handlers == 0)
        list_append(&spares, &signal_of(signal)->link);
    pthread_mutex_unlock(&lock);
    return OK;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal)
{
    return signal_of(signal)->value;
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    signal_of(signal)->value = value;
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    signal_of(signal)->value = value;
    announce(signal_of(signal));
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value)
{
    hsa_signal_store_relaxed(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    signal_of(signal)->value += value;
    announce(signal_of(signal));
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
    hsa_signal_add_relaxed(signal, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t compare_value,
                                             uint64_t timeout_hint,
                                             hsa_wait_state_t wait_state_hint)
{
    return wait_until(signal_of(signal), condition, -1, compare_value,
                      time_after(clock_now(), (int64_t)MIN(timeout_hint, NEVER)));
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t agent, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t *time)
{
    time->start = (uint64_t)signal_of(signal)->start_ns;
    time->end = (uint64_t)signal_of(signal)->end_ns;
    return OK;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t *time)
{
    time->start = (uint64_t)signal_of(signal)->start_ns;
    time->end = (uint64_t)signal_of(signal)->end_ns;
    return OK;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t cond,
                                          hsa_signal_value_t value, hsa_amd_signal_handler handler,
                                          void *arg)
{
    struct handler *added = must(malloc(sizeof(*added)));

    *added = (struct handler){
        .signal = signal_of(signal),
        .condition = cond,
        .value = value,
        .call = handler,
        .argument = arg,
    };
    pthread_mutex_lock(&lock);
    added->signal->handlers++;
    list_append(&handlers, &added->link);
    pthread_mutex_unlock(&lock);
    wake_handlers();
    return OK;
}

static struct handler *first_due(void)
{
    struct handler *due = NULL;

    pthread_mutex_lock(&lock);
    list_for_each (handler, &handlers, struct handler, link)
        if (!due && holds(handler->condition, handler->signal->value, handler->value))
            due = handler;
    pthread_mutex_unlock(&lock);
    return due;
}

static void *run_handlers(void *unused)
{
    for (;;) {
        unsigned news = handler_news;
        struct handler *due = first_due();

        if (!due) {
            futex_wait(&handler_news, news, NEVER);
        } else if (!due->call(due->signal->value, due->argument)) {
            pthread_mutex_lock(&lock);
            due->signal->handlers--;
            list_remove(&due->link);
            pthread_mutex_unlock(&lock);
            free(due);
        }
    }
    return NULL;
}

void signals_start(void)
{
    start_thread(run_handlers, NULL);
}
