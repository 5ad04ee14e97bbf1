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

struct instance_slot {
    struct instance instance;
    pthread_t thread;
    pid_t pid; /* set in the first slot of each child; 0 once the child is reaped */
    struct message_reader reader;
};

struct supervisor {
    const struct run_context *context;
    struct scenario_results *results;
    bool keep_stdout_clean;
    struct instance_slot *slots;
    struct pollfd *pipes; /* the reading ends; -1 once they are closed */
    size_t count;
    size_t per_process;
};

static const int stopping_signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
static struct run_barriers *current_barriers;

/* These functions run in a child. */

static void *run_slot(void *slot)
{
    instance_run(&((struct instance_slot *)slot)->instance);
    return NULL;
}

/* The threads share one connection, just as they would share one GPU context. */
static void run_slots(struct instance_slot *slots, size_t count)
{
    struct instance_message ended = { .kind = MESSAGE_ENDED };
    gpuarb_client *client = NULL;
    size_t started = 1;

    ended.end.error = run_context_connect(slots->instance.context, &client, &ended.end.why);
    for (size_t i = 0; i < count; i++)
        slots[i].instance.client = client;
    while (!ended.end.error && started < count) {
        errno = pthread_create(&slots[started].thread, NULL, run_slot, &slots[started]);
        if (errno)
            ended.end.error = fail_errno(&ended.end.why, "cannot start a thread");
        else
            started++;
    }
    if (ended.end.error) {
        message_send(slots->instance.message_fd, &ended);
        barriers_stop(slots->instance.context->barriers);
    } else {
        run_slot(slots);
    }
    while (--started > 0)
        pthread_join(slots[started].thread, NULL);
    gpuarb_disconnect(client);
}

static _Noreturn void child_main(struct supervisor *supervisor, size_t first)
{
    for (size_t i = 0; i < first + supervisor->per_process; i++)
        close(supervisor->pipes[i].fd);
    if (supervisor->keep_stdout_clean)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    run_slots(&supervisor->slots[first], supervisor->per_process);
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

/* These functions run in the parent. */

static int open_pipe(struct supervisor *supervisor, size_t i, struct reason *why)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(why, "cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    supervisor->pipes[i].fd = ends[0];
    supervisor->slots[i].instance.message_fd = ends[1];
    return 0;
}

static int start_child(struct supervisor *supervisor, size_t first, struct reason *why)
{
    size_t end = first + supervisor->per_process;
    pid_t *pid = &supervisor->slots[first].pid;
    int r = 0;

    for (size_t i = first; r == 0 && i < end; i++)
        r = open_pipe(supervisor, i, why);
    if (r == 0)
        r = child_fork(pid, SIGKILL, why);
    if (r == 0 && *pid == 0)
        child_main(supervisor, first);
    for (size_t i = first; i < end && supervisor->pipes[i].fd >= 0; i++)
        close(supervisor->slots[i].instance.message_fd);
    return r;
}

static void close_pipe(struct pollfd *pipe)
{
    if (pipe->fd >= 0)
        close(pipe->fd);
    pipe->fd = -1;
}

/* Reads from the pipe of instance i. Returns true if a complete message arrived. */
static bool take_message(struct supervisor *supervisor, size_t i)
{
    struct message_reader *reader = &supervisor->slots[i].reader;
    int r = supervisor->pipes[i].fd < 0 ? -EPIPE : message_receive(supervisor->pipes[i].fd, reader);

    if (r == 0)
        scenario_results_take(supervisor->results, i, reader->message);
    else if (r != -EAGAIN)
        close_pipe(&supervisor->pipes[i]);
    if (r < 0 && r != -EAGAIN && r != -EPIPE)
        scenario_results_fail(supervisor->results, r, "cannot read the results of plugins[%zu]: %s",
                              i, strerror(-r));
    return r == 0;
}

static void report_death(struct supervisor *supervisor, size_t first, int status)
{
    struct reason how;

    if (WIFSIGNALED(status))
        reason_set(&how, "was killed by signal %d (%s)", WTERMSIG(status),
                   strsignal(WTERMSIG(status)));
    else
        reason_set(&how, "exited early, with status %d", WEXITSTATUS(status));
    if (supervisor->per_process > 1)
        scenario_results_fail(supervisor->results, -ECHILD, "the plugins' process %s", how.text);
    else
        scenario_results_fail(supervisor->results, -ECHILD, "plugins[%zu] (%s): its process %s",
                              first, supervisor->context->config->entries[first].name, how.text);
}

/* Reaps the child if it has ended, or kills it if overdue. Returns true if it is still running. */
static bool watch_child(struct supervisor *supervisor, size_t first, bool overdue)
{
    pid_t *pid = &supervisor->slots[first].pid;
    bool all_ended = true;
    int status = 0;

    if (overdue)
        child_stop(pid, SIGKILL);
    else if (!child_has_ended(pid, &status))
        return *pid;
    for (size_t i = first; i < first + supervisor->per_process; i++) {
        while (take_message(supervisor, i))
            continue;
        all_ended &= supervisor->results->entries[i].ended;
    }
    if (!overdue && (status != 0 || !all_ended))
        report_death(supervisor, first, status);
    return false;
}

/*
 * A child that has closed its pipe is about to exit. poll() cannot report that exit, so the timeout
 * is short.
 */
static int timeout_ms(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->count; i += supervisor->per_process)
        if (supervisor->slots[i].pid && supervisor->pipes[i].fd < 0)
            return 1;
    return STOP_CHECK_NS / MSEC;
}

static void watch(struct supervisor *supervisor)
{
    int64_t kill_ns = NEVER;

    for (bool running = true; running;) {
        if (poll(supervisor->pipes, supervisor->count, timeout_ms(supervisor)) > 0)
            for (size_t i = 0; i < supervisor->count; i++)
                if (supervisor->pipes[i].revents)
                    take_message(supervisor, i);
        if (barriers_stopped(supervisor->context->barriers))
            kill_ns = MIN(kill_ns, clock_now() + GRACE_NS);
        running = false;
        for (size_t i = 0; i < supervisor->count; i += supervisor->per_process)
            running |= watch_child(supervisor, i, clock_now() > kill_ns);
    }
}

static void stop_on_signal(int number)
{
    int saved = errno;

    (void)number;
    barriers_stop(current_barriers); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    errno = saved;
}

static void run_children(struct supervisor *supervisor)
{
    struct sigaction stop = { .sa_handler = stop_on_signal, .sa_flags = SA_RESTART };
    struct sigaction old[ARRAY_SIZE(stopping_signals)];
    struct reason why;
    int r = 0;

    current_barriers = supervisor->context->barriers;
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        if (sigaction(stopping_signals[i], NULL, &old[i]) == 0 && old[i].sa_handler != SIG_IGN)
            sigaction(stopping_signals[i], &stop, NULL);
    for (size_t i = 0; r == 0 && i < supervisor->count; i += supervisor->per_process)
        r = start_child(supervisor, i, &why);
    if (r < 0)
        scenario_results_fail(supervisor->results, r, "%s", why.text);
    watch(supervisor);
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        sigaction(stopping_signals[i], &old[i], NULL);
}

void supervisor_run(const struct run_context *context, struct scenario_results *results,
                    bool keep_stdout_clean)
{
    const struct scenario_config *config = context->config;
    struct supervisor supervisor = {
        .context = context,
        .results = results,
        .keep_stdout_clean = keep_stdout_clean,
        .slots = calloc(config->entry_count, sizeof(*supervisor.slots)),
        .pipes = calloc(config->entry_count, sizeof(*supervisor.pipes)),
        .per_process = config->use_processes ? 1 : config->entry_count,
    };

    supervisor.count = supervisor.slots && supervisor.pipes ? config->entry_count : 0;
    for (size_t i = 0; i < supervisor.count; i++) {
        supervisor.slots[i].instance = (struct instance){ context, .entry = &config->entries[i] };
        supervisor.pipes[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
    }
    if (supervisor.count)
        run_children(&supervisor);
    else
        scenario_results_fail(results, -ENOMEM, "out of memory");
    for (size_t i = 0; i < supervisor.count; i++) {
        close_pipe(&supervisor.pipes[i]);
        free(supervisor.slots[i].reader.message);
    }
    free(supervisor.slots);
    free(supervisor.pipes);
}
