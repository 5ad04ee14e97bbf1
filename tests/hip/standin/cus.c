/* Compute units: a thread for each runs one block at a time, of the highest queue that it may. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "tests/hip/standin/standin.h"

#define NAP_MIN_NS (10 * USEC)
#define NAP_MAX_NS (2 * MSEC)

struct running {
    struct list link; /* while it has blocks that have not begun */
    const struct dispatch *dispatch;
    uint64_t blocks, begun, ended;
    pthread_cond_t done;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list waiting = { &waiting, &waiting };
static struct cu {
    bool started, asleep;
    pthread_cond_t called;
} cus[CU_MAX];

static _Thread_local const struct dispatch *current;
static _Thread_local int64_t first_look_ns;

/* A block that keeps looking at the clock is waiting, and there are far more CUs than cores. */
static uint64_t napping_clock(void)
{
    int64_t now = clock_now();

    if (!first_look_ns)
        first_look_ns = now;
    else if (now - first_look_ns > NAP_MIN_NS)
        sleep_until(now + MIN((now - first_look_ns) / 8, NAP_MAX_NS));
    return (uint64_t)clock_now();
}

/* As on the hardware, it is not the CU's bit in a mask, and RDNA's pairs share one. */
static uint32_t hardware_id(unsigned cu)
{
    unsigned unit = chip.rdna ? cu / 2 : cu;

    return unit % chip.engines << 5 | unit / chip.engines;
}

static void run_block(const struct dispatch *dispatch, uint64_t index, unsigned cu, void *shared)
{
    const struct gpuarb_dim3 grid = dispatch->grid_size;
    const struct gpuarb_cpu_block block = {
        .grid_size = grid,
        .block_size = dispatch->block_size,
        .index = { (uint32_t)(index % grid.x), (uint32_t)(index / grid.x % grid.y),
                   (uint32_t)(index / grid.x / grid.y) },
        .cu = hardware_id(cu),
        .shared = shared,
        .clock_ns = napping_clock,
    };

    current = dispatch;
    first_look_ns = 0;
    dispatch->kernel->run_block(&block, dispatch->arguments);
    current = NULL;
}

static struct running *highest_for(unsigned cu)
{
    struct running *best = NULL;

    list_for_each (running, &waiting, struct running, link)
        if (cu_set_has(&running->dispatch->cus, cu) &&
            (!best || running->dispatch->priority > best->dispatch->priority))
            best = running;
    return best;
}

static void *run_cu(void *argument);

/* Calls one idle CU to each kernel that waits. Each that comes calls the next. */
static void call_idle_cus(void)
{
    list_for_each (running, &waiting, struct running, link) {
        cu_set_for_each (index, &running->dispatch->cus) {
            struct cu *cu = &cus[index];

            if (cu->started && !cu->asleep)
                continue;
            if (!cu->started) {
                pthread_cond_init(&cu->called, NULL);
                start_thread(run_cu, cu);
            }
            cu->started = true;
            cu->asleep = false;
            pthread_cond_signal(&cu->called);
            break;
        }
    }
}

static void *run_cu(void *argument)
{
    struct cu *cu = argument;
    const unsigned index = (unsigned)(cu - cus);
    _Alignas(16) char shared[SHARED_MEMORY_BYTES];

    pthread_mutex_lock(&lock);
    for (;;) {
        struct running *running = highest_for(index);
        uint64_t block;

        if (!running) {
            for (cu->asleep = true; cu->asleep;)
                pthread_cond_wait(&cu->called, &lock);
            continue;
        }
        block = running->begun++;
        if (running->begun == running->blocks)
            list_remove(&running->link);
        call_idle_cus();
        pthread_mutex_unlock(&lock);
        run_block(running->dispatch, block, index, shared);
        pthread_mutex_lock(&lock);
        if (++running->ended == running->blocks)
            pthread_cond_signal(&running->done);
    }
    return NULL;
}

/* A twin's trap becomes an error on its queue, at which HIP aborts. */
static void on_trap(int number)
{
    if (current)
        current->on_trap(current->queue);
    raise(number);
}

static void catch_traps(void)
{
    const struct sigaction action = { .sa_handler = on_trap, .sa_flags = (int)SA_RESETHAND };

    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
}

void cus_run(const struct dispatch *dispatch)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct gpuarb_dim3 grid = dispatch->grid_size;
    struct running running = {
        .dispatch = dispatch,
        .blocks = (uint64_t)grid.x * grid.y * grid.z,
        .done = PTHREAD_COND_INITIALIZER,
    };

    pthread_once(&once, catch_traps);
    pthread_mutex_lock(&lock);
    list_append(&waiting, &running.link);
    call_idle_cus();
    while (running.ended < running.blocks)
        pthread_cond_wait(&running.done, &lock);
    list_remove(&running.link);
    pthread_mutex_unlock(&lock);
}
