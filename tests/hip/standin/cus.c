/*
 * Each compute unit is a thread. It runs one block at a time, from the highest-priority dispatch
 * whose mask includes the CU.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "tests/hip/standin/standin.h"

#define SLEEP_MIN_NS (10 * USEC)
#define SLEEP_MAX_NS (2 * MSEC)

struct running {
    struct list link; /* in `waiting` while some blocks have not begun */
    const struct dispatch *dispatch;
    uint64_t blocks, begun, ended;
    pthread_cond_t done;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list waiting = { &waiting, &waiting };
static struct cu {
    bool started, asleep;
    pthread_cond_t woken;
} cus[CU_MAX];

static _Thread_local const struct dispatch *current;
static _Thread_local int64_t first_read_ns;

/*
 * The clock that kernels read. A block that reads it repeatedly is spin-waiting, so this sleeps a
 * little, because there are far more CU threads than host cores.
 */
static uint64_t sleeping_clock(void)
{
    int64_t now = clock_now();

    if (!first_read_ns)
        first_read_ns = now;
    else if (now - first_read_ns > SLEEP_MIN_NS)
        sleep_until(now + MIN((now - first_read_ns) / 8, SLEEP_MAX_NS));
    return (uint64_t)clock_now();
}

/* As on real hardware, a CU's id differs from its bit in a mask, and an RDNA pair has one id. */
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
        .clock_ns = sleeping_clock,
    };

    current = dispatch;
    first_read_ns = 0;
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

/* Wakes one idle CU for each waiting dispatch. Each CU that takes a block calls this again. */
static void wake_idle_cus(void)
{
    list_for_each (running, &waiting, struct running, link) {
        cu_set_for_each (index, &running->dispatch->cus) {
            struct cu *cu = &cus[index];

            if (cu->started && !cu->asleep)
                continue;
            if (!cu->started) {
                pthread_cond_init(&cu->woken, NULL);
                start_thread(run_cu, cu);
            }
            cu->started = true;
            cu->asleep = false;
            pthread_cond_signal(&cu->woken);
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
                pthread_cond_wait(&cu->woken, &lock);
            continue;
        }
        block = running->begun++;
        if (running->begun == running->blocks)
            list_remove(&running->link);
        wake_idle_cus();
        pthread_mutex_unlock(&lock);
        run_block(running->dispatch, block, index, shared);
        pthread_mutex_lock(&lock);
        if (++running->ended == running->blocks)
            pthread_cond_signal(&running->done);
    }
    return NULL;
}

/*
 * A trap in a kernel's twin is reported as an error on its queue. That makes HIP abort before
 * release 7. From then on the process lives, and the queue stays halted as it would on a GPU.
 */
static void on_trap(int number)
{
    if (!current) {
        raise(number);
        return;
    }
    current->on_trap(current->queue);
    for (;;)
        pause();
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
    wake_idle_cus();
    while (running.ended < running.blocks)
        pthread_cond_wait(&running.done, &lock);
    list_remove(&running.link);
    pthread_mutex_unlock(&lock);
}
