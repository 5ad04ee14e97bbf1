#include "client/lab/playback/run.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/spin.h"
#include "client/lab/playback/progress.h"
#include "client/lab/replay/process_map.h"
#include "client/lab/replay/replay_client.h"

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
    atomic_uint
        opened; /* queues; they take turns, so that a refusal always falls on the same one */
    unsigned player_count;
    int64_t start_ns;
    struct reason whys[]; /* for each player that gave up */
};

struct troupe {
    const struct plan *plan;
    struct run *run;
    const char *socket;
    struct cast cast;
    pid_t parent, *pids;
};

int run_create(struct run *run, const struct plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t stage_bytes = sizeof(struct stage) + trace->queue_count * sizeof(struct reason);
    size_t bytes = stage_bytes + trace->queue_count * sizeof(struct queue_result) +
                   trace->job_count * sizeof(struct job_result);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct job_result *jobs;

    if (shared == MAP_FAILED)
        return fail_errno(why, "cannot make room for the results");
    *run = (struct run){ .stage = shared, .shared_bytes = bytes };
    run->queues = (void *)((char *)shared + stage_bytes);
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

static int open_queues(struct player *player, const struct troupe *troupe, size_t index,
                       struct reason *why)
{
    atomic_uint *opened = &troupe->run->stage->opened;

    for (size_t queue = 0; queue < troupe->plan->trace.queue_count; queue++) {
        int r;

        if (troupe->cast.player_of[queue] != index)
            continue;
        r = player->role_count ? 0 : player_start_worker(player, queue, why);
        for (unsigned seen; (seen = atomic_load(opened)) != queue;)
            futex_wait(opened, seen, NEVER);
        if (r == 0)
            r = player_open_queue(player, queue, why);
        if (r < 0)
            return r;
        atomic_fetch_add(opened, 1);
        futex_wake(opened);
    }
    return 0;
}

static int perform(struct player *player, struct stage *stage, struct reason *why)
{
    int r = player_prepare(player, why);

    if (r < 0)
        return r;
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

static _Noreturn void be_player(const struct troupe *troupe, size_t index)
{
    struct stage *stage = troupe->run->stage;
    struct reason why = { "" };
    struct player player;
    int r;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != troupe->parent)
        _exit(EXIT_FAILURE);
    r = player_connect(&player, troupe->plan, troupe->run, troupe->socket,
                       troupe->cast.isolated[index], &why);
    if (r == 0)
        r = open_queues(&player, troupe, index, &why);
    if (r == 0)
        r = perform(&player, stage, &why);
    if (r < 0 && player.client)
        blame_queue(&why, &troupe->plan->trace.queues[player.queue_in_hand]);
    if (r < 0)
        stage->whys[index] = why;
    player_close(&player);
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* No player leaves before the last act, unless something is wrong. */
static int check_players(const struct troupe *troupe, struct reason *why)
{
    for (size_t i = 0; i < troupe->cast.player_count; i++) {
        size_t queue = 0;
        int status;

        if (waitpid(troupe->pids[i], &status, WNOHANG) != troupe->pids[i])
            continue;
        troupe->pids[i] = 0;
        *why = troupe->run->stage->whys[i];
        while (troupe->cast.player_of[queue] != i)
            queue++;
        if (!why->text[0])
            reason_set(why, "queue \"%s\": its process ended early (%s)",
                       troupe->plan->trace.queues[queue].name,
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no reason given");
        return -ECHILD;
    }
    return 0;
}

static int await_act(const struct troupe *troupe, struct reason *why)
{
    struct progress_bar bar = progress_begin(troupe->plan, troupe->run);
    struct stage *stage = troupe->run->stage;
    int r = 0;

    for (unsigned seen; r == 0 && (seen = atomic_load(&stage->finished)) < stage->player_count;) {
        if (stage->start_ns)
            progress_show(&bar, clock_now() - stage->start_ns);
        futex_wait(&stage->finished, seen, clock_now() + CHECK_EVERY_NS);
        r = check_players(troupe, why);
    }
    progress_end(&bar);
    return r;
}

static int direct(const struct troupe *troupe, struct reason *why)
{
    struct stage *stage = troupe->run->stage;

    for (enum act next = ACT_WARM_UP; next <= ACT_LEAVE; next++) {
        int r = await_act(troupe, why);

        if (r < 0)
            return r;
        if (next == ACT_PLAY)
            stage->start_ns = clock_now() + HEAD_START_NS + 50 * USEC * stage->player_count;
        atomic_store(&stage->finished, 0);
        atomic_store(&stage->act, next);
        futex_wake(&stage->act);
    }
    return 0;
}

static int play(const struct troupe *troupe, struct reason *why)
{
    size_t count = troupe->cast.player_count;
    pid_t *pids = troupe->pids;
    int r = 0;

    troupe->run->stage->player_count = (unsigned)count;
    fflush(NULL); /* or each child would hold a copy of what is buffered */
    for (size_t i = 0; r == 0 && i < count; i++) {
        pids[i] = fork();
        if (pids[i] == 0)
            be_player(troupe, i);
        if (pids[i] < 0)
            r = fail_errno(why, "cannot start a process");
    }
    if (r == 0)
        r = direct(troupe, why);
    for (size_t i = 0; i < count; i++) {
        if (pids[i] > 0 && r < 0)
            kill(pids[i], SIGKILL);
        if (pids[i] > 0)
            waitpid(pids[i], NULL, 0);
    }
    return r;
}

int run_play(struct run *run, const struct plan *plan, const char *socket, struct reason *why)
{
    struct troupe troupe = { plan, run, socket, .parent = getpid() };
    int r = cast_plan(&troupe.cast, plan, why);

    troupe.pids = calloc(plan->trace.queue_count, sizeof(*troupe.pids));
    if (r == 0)
        r = troupe.pids ? play(&troupe, why) : fail_no_memory(why);
    free(troupe.pids);
    cast_free(&troupe.cast);
    return r;
}
