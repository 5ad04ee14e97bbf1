#include "client/ctl/replay/run.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/spin.h"
#include "client/ctl/replay/player.h"

#define HEAD_START_NS (10 * MSEC) /* for every player to wake before the first release */
#define CHECK_EVERY_NS (100 * MSEC)

enum act {
    ACT_SET_UP,
    ACT_WARM_UP,
    ACT_PLAY,
    ACT_LEAVE, /* together, because closing a queue or a context disturbs the others */
};

/* Keeps the players in step: the parent opens each act when all have finished the one before. */
struct stage {
    atomic_uint act;
    atomic_uint finished;
    unsigned player_count;
    int64_t start_ns;
};

int run_create(struct run *run, const struct plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t bytes = sizeof(struct stage) + trace->queue_count * sizeof(struct queue_result) +
                   trace->job_count * sizeof(struct job_result);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct job_result *jobs;

    if (shared == MAP_FAILED)
        return fail_errno(why, "cannot make room for the results");
    *run = (struct run){ .stage = shared, .shared_bytes = bytes };
    run->stage->player_count = (unsigned)trace->queue_count;
    run->queues = (void *)(run->stage + 1);
    jobs = (void *)(run->queues + trace->queue_count);
    for (size_t i = 0; i < trace->queue_count; i++) {
        run->queues[i].jobs = jobs;
        jobs += trace->queues[i].job_count;
    }
    return 0;
}

void run_destroy(struct run *run)
{
    if (run->stage)
        munmap(run->stage, run->shared_bytes);
    *run = (struct run){ 0 };
}

static void finish_act(struct stage *stage, enum act act)
{
    if (atomic_fetch_add(&stage->finished, 1) + 1 == stage->player_count)
        futex_wake(&stage->finished);
    while (atomic_load(&stage->act) == act)
        futex_wait(&stage->act, act, NEVER);
}

static int perform(struct player *player, struct stage *stage, struct reason *why)
{
    int r;

    finish_act(stage, ACT_SET_UP);
    r = player_warm_up(player, why);
    if (r < 0)
        return r;
    finish_act(stage, ACT_WARM_UP);
    r = player_play(player, stage->start_ns, why);
    if (r == 0)
        finish_act(stage, ACT_PLAY);
    return r;
}

static _Noreturn void be_player(struct run *run, const struct plan *plan, size_t queue,
                                const char *socket, pid_t parent)
{
    struct queue_result *result = &run->queues[queue];
    struct reason why = { "" };
    struct player player;
    int r;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    r = player_open(&player, plan, queue, result, socket, &why);
    if (r == 0)
        r = perform(&player, run->stage, &why);
    if (r < 0)
        result->why = why;
    player_close(&player);
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* No player leaves before the last act, unless something is wrong. */
static int check_players(const struct run *run, const struct plan *plan, pid_t *pids,
                         struct reason *why)
{
    for (size_t i = 0; i < plan->trace.queue_count; i++) {
        int status;

        if (waitpid(pids[i], &status, WNOHANG) != pids[i])
            continue;
        pids[i] = 0;
        *why = run->queues[i].why;
        if (!why->text[0])
            reason_set(why, "its process ended early (%s)",
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reason given");
        return fail_in(why, -ECHILD, "queue \"%s\"", plan->trace.queues[i].name);
    }
    return 0;
}

static int direct(const struct run *run, const struct plan *plan, pid_t *pids, struct reason *why)
{
    struct stage *stage = run->stage;

    for (enum act next = ACT_WARM_UP; next <= ACT_LEAVE; next++) {
        for (unsigned seen; (seen = atomic_load(&stage->finished)) < stage->player_count;) {
            int r = check_players(run, plan, pids, why);

            if (r < 0)
                return r;
            futex_wait(&stage->finished, seen, clock_now() + CHECK_EVERY_NS);
        }
        if (next == ACT_PLAY)
            stage->start_ns = clock_now() + HEAD_START_NS + 50 * USEC * stage->player_count;
        atomic_store(&stage->finished, 0);
        atomic_store(&stage->act, next);
        futex_wake(&stage->act);
    }
    return 0;
}

int run_play(struct run *run, const struct plan *plan, const char *socket, struct reason *why)
{
    size_t count = plan->trace.queue_count;
    pid_t parent = getpid(), *pids = calloc(count, sizeof(*pids));
    int r = 0;

    if (!pids)
        return fail_no_memory(why);
    fflush(NULL); /* or each child would hold a copy of what is buffered */
    for (size_t i = 0; r == 0 && i < count; i++) {
        pids[i] = fork();
        if (pids[i] == 0)
            be_player(run, plan, i, socket, parent);
        if (pids[i] < 0)
            r = fail_errno(why, "cannot start a process for \"%s\"", plan->trace.queues[i].name);
    }
    if (r == 0)
        r = direct(run, plan, pids, why);
    for (size_t i = 0; i < count; i++) {
        if (pids[i] > 0 && r < 0)
            kill(pids[i], SIGKILL);
        if (pids[i] > 0)
            waitpid(pids[i], NULL, 0);
    }
    free(pids);
    return r;
}
