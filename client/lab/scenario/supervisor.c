#include "client/lab/scenario/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "client/lab/scenario/instance.h"

#define GRACE_NS (3 * SEC) /* for a plugin to finish its iteration and clean up */

enum {
    PIPE_BYTES = 1 << 20, /* so that an instance seldom waits for its log to be written */
};

struct member {
    struct instance instance;
    pthread_t thread;
    pid_t pid; /* 0 once it has gone */
    struct bulletin_reader reader;
};

struct troupe {
    const struct stage *stage;
    struct ledger *ledger;
    bool keep_stdout_clean;
    struct member *members;
    struct pollfd *pipes; /* the reading ends; -1 once they are closed */
    size_t count;
    size_t per_process;
};

static const int stopping_signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
static struct rally *current_rally;

/* In a child. */

static void *run_member(void *member)
{
    instance_run(&((struct member *)member)->instance);
    return NULL;
}

static void give_up(struct member *member, struct bulletin *ended)
{
    bulletin_send(member->instance.bulletins, ended);
    rally_stop(member->instance.stage->rally);
}

/* Threads share a connection, as they would a GPU context. */
static void run_members(struct member *members, size_t count)
{
    struct bulletin ended = { .kind = BULLETIN_ENDED };
    gpuarb_client *client = NULL;
    size_t started = 1;

    ended.end.error = stage_connect(members->instance.stage, &client, &ended.end.why);
    for (size_t i = 0; i < count; i++)
        members[i].instance.client = client;
    while (!ended.end.error && started < count) {
        errno = pthread_create(&members[started].thread, NULL, run_member, &members[started]);
        if (errno)
            ended.end.error = fail_errno(&ended.end.why, "cannot start a thread");
        else
            started++;
    }
    if (ended.end.error)
        give_up(members, &ended);
    else
        run_member(members);
    while (--started > 0)
        pthread_join(members[started].thread, NULL);
    gpuarb_disconnect(client);
}

static _Noreturn void be_child(struct troupe *troupe, size_t first)
{
    for (size_t i = 0; i < first + troupe->per_process; i++)
        close(troupe->pipes[i].fd);
    if (troupe->keep_stdout_clean)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    run_members(&troupe->members[first], troupe->per_process);
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

/* In the parent. */

static int open_pipe(struct troupe *troupe, size_t i, struct reason *why)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(why, "cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    troupe->pipes[i].fd = ends[0];
    troupe->members[i].instance.bulletins = ends[1];
    return 0;
}

static int start_child(struct troupe *troupe, size_t first, struct reason *why)
{
    size_t end = first + troupe->per_process;
    pid_t *pid = &troupe->members[first].pid;
    int r = 0;

    for (size_t i = first; r == 0 && i < end; i++)
        r = open_pipe(troupe, i, why);
    if (r == 0)
        r = child_fork(pid, SIGKILL, why);
    if (r == 0 && *pid == 0)
        be_child(troupe, first);
    for (size_t i = first; i < end && troupe->pipes[i].fd >= 0; i++)
        close(troupe->members[i].instance.bulletins);
    return r;
}

static void close_pipe(struct pollfd *pipe)
{
    if (pipe->fd >= 0)
        close(pipe->fd);
    pipe->fd = -1;
}

/* Whether a whole bulletin came. */
static bool take_bulletin(struct troupe *troupe, size_t i)
{
    struct bulletin_reader *reader = &troupe->members[i].reader;
    int r = troupe->pipes[i].fd < 0 ? -EPIPE : bulletin_receive(troupe->pipes[i].fd, reader);

    if (r == 0)
        ledger_take(troupe->ledger, i, reader->bulletin);
    else if (r != -EAGAIN)
        close_pipe(&troupe->pipes[i]);
    if (r < 0 && r != -EAGAIN && r != -EPIPE)
        ledger_fail(troupe->ledger, r, "cannot hear from plugins[%zu]: %s", i, strerror(-r));
    return r == 0;
}

static void report_death(struct troupe *troupe, size_t first, int status)
{
    struct reason how;

    if (WIFSIGNALED(status))
        reason_set(&how, "was killed by signal %d (%s)", WTERMSIG(status),
                   strsignal(WTERMSIG(status)));
    else
        reason_set(&how, "exited early, with status %d", WEXITSTATUS(status));
    if (troupe->per_process > 1)
        ledger_fail(troupe->ledger, -ECHILD, "the plugins' process %s", how.text);
    else
        ledger_fail(troupe->ledger, -ECHILD, "plugins[%zu] (%s): its process %s", first,
                    troupe->stage->config->entries[first].name, how.text);
}

/* Whether the child is still there. */
static bool watch_child(struct troupe *troupe, size_t first, bool overdue)
{
    pid_t *pid = &troupe->members[first].pid;
    bool all_ended = true;
    int status = 0;

    if (overdue)
        child_stop(pid, SIGKILL);
    else if (!child_has_ended(pid, &status))
        return *pid;
    for (size_t i = first; i < first + troupe->per_process; i++) {
        while (take_bulletin(troupe, i))
            continue;
        all_ended &= troupe->ledger->accounts[i].ended;
    }
    if (!overdue && (status != 0 || !all_ended))
        report_death(troupe, first, status);
    return false;
}

/* A child whose pipe has closed is about to end, and nothing that polls will say when. */
static int timeout_ms(const struct troupe *troupe)
{
    for (size_t i = 0; i < troupe->count; i += troupe->per_process)
        if (troupe->members[i].pid && troupe->pipes[i].fd < 0)
            return 1;
    return STOP_CHECK_NS / MSEC;
}

static void watch(struct troupe *troupe)
{
    int64_t kill_ns = NEVER;

    for (bool running = true; running;) {
        if (poll(troupe->pipes, troupe->count, timeout_ms(troupe)) > 0)
            for (size_t i = 0; i < troupe->count; i++)
                if (troupe->pipes[i].revents)
                    take_bulletin(troupe, i);
        if (rally_is_stopped(troupe->stage->rally))
            kill_ns = MIN(kill_ns, clock_now() + GRACE_NS);
        running = false;
        for (size_t i = 0; i < troupe->count; i += troupe->per_process)
            running |= watch_child(troupe, i, clock_now() > kill_ns);
    }
}

static void stop_on_signal(int number)
{
    int saved = errno;

    (void)number;
    rally_stop(current_rally); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    errno = saved;
}

static void run_troupe(struct troupe *troupe)
{
    struct sigaction stop = { .sa_handler = stop_on_signal, .sa_flags = SA_RESTART };
    struct sigaction old[ARRAY_SIZE(stopping_signals)];
    struct reason why;
    int r = 0;

    current_rally = troupe->stage->rally;
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        if (sigaction(stopping_signals[i], NULL, &old[i]) == 0 && old[i].sa_handler != SIG_IGN)
            sigaction(stopping_signals[i], &stop, NULL);
    for (size_t i = 0; r == 0 && i < troupe->count; i += troupe->per_process)
        r = start_child(troupe, i, &why);
    if (r < 0)
        ledger_fail(troupe->ledger, r, "%s", why.text);
    watch(troupe);
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        sigaction(stopping_signals[i], &old[i], NULL);
}

void supervise(const struct stage *stage, struct ledger *ledger, bool keep_stdout_clean)
{
    const struct scenario_config *config = stage->config;
    struct troupe troupe = {
        .stage = stage,
        .ledger = ledger,
        .keep_stdout_clean = keep_stdout_clean,
        .members = calloc(config->entry_count, sizeof(*troupe.members)),
        .pipes = calloc(config->entry_count, sizeof(*troupe.pipes)),
        .per_process = config->use_processes ? 1 : config->entry_count,
    };

    troupe.count = troupe.members && troupe.pipes ? config->entry_count : 0;
    for (size_t i = 0; i < troupe.count; i++) {
        troupe.members[i].instance = (struct instance){ stage, .entry = &config->entries[i] };
        troupe.pipes[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
    }
    if (troupe.count)
        run_troupe(&troupe);
    else
        ledger_fail(ledger, -ENOMEM, "out of memory");
    for (size_t i = 0; i < troupe.count; i++) {
        close_pipe(&troupe.pipes[i]);
        free(troupe.members[i].reader.bulletin);
    }
    free(troupe.members);
    free(troupe.pipes);
}
