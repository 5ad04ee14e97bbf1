#include "daemon/admin/restart.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

/* A client is not idle between two jobs of a stream, or between its queue and its first buffer. */
#define QUIET_NS SEC
#define CHECK_LASTS_NS SEC

enum {
    POLL_MS = 100
};

/* The path by which this daemon was started. An upgrade puts the new version there. */
static const char *installed_program(void)
{
    return (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

int restart_exec(char **argv, struct reason *why)
{
    signal(SIGHUP, SIG_IGN); /* the next daemon reads the configuration anyway */
    execv(installed_program(), argv);
    return fail_errno(why, "cannot restart as %s", installed_program());
}

/* The check, which runs in a thread */

static int spawn_check(char **argv, int error_pipe, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    size_t count = 0;
    char **arguments;
    int error;

    while (argv[count])
        count++;
    arguments = (char **)calloc(count + 2, sizeof(*arguments));
    if (!arguments)
        return ENOMEM;
    memcpy((void *)arguments, (void *)argv, count * sizeof(*argv));
    arguments[count] = "--check-config";
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, error_pipe, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    error = posix_spawn(pid, installed_program(), &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)arguments);
    return error;
}

static int check_installed_program(char **argv, struct reason *why)
{
    char said[sizeof(why->text)] = "";
    int ends[2], error, status = -1;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(why, "cannot create a pipe");
    error = spawn_check(argv, ends[1], &pid);
    close(ends[1]);
    if (!error) {
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
        if (read(ends[0], said, sizeof(said) - 1) <= 0)
            strcpy(said, "it ended without a message");
    }
    close(ends[0]);
    if (error)
        return fail(why, -EIO, "cannot run %s: %s", installed_program(), strerror(error));
    said[strcspn(said, "\n")] = '\0';
    return status ? fail(why, -EINVAL, "the next daemon would not start: %s", said) : 0;
}

static void run_check(uv_work_t *work)
{
    struct restart *restart = container_of(work, struct restart, check);

    restart->check_result = check_installed_program(restart->argv, &restart->check_failure);
}

/* Waiting */

static bool delays_restart(const struct client *client, int64_t now)
{
    return !client->leaving &&
           (client->hosted_jobs || client->buffers || now - client->hosted_ns < QUIET_NS);
}

/* After the timeout, the jobs that were accepted still get stop_timeout in which to end. */
static bool is_delayed(const struct restart *restart, int64_t now)
{
    const struct daemon *daemon = restart->daemon;

    if (now >= time_after(restart->forced_ns, daemon->config->stop_timeout_ns))
        return false;
    list_for_each (client, &daemon->clients, struct client, in_daemon)
        if (now < restart->forced_ns ? delays_restart(client, now) : client->hosted_jobs > 0)
            return true;
    return false;
}

static void withdraw(struct restart *restart)
{
    restart->pending = restart->daemon->refuses_hosted_jobs = false;
    uv_timer_stop(&restart->timer);
}

static void finish_check(uv_work_t *work, int status);

static void begin_check(struct restart *restart)
{
    if (restart->checking)
        return;
    restart->checking = true;
    uv_queue_work(&restart->daemon->loop, &restart->check, run_check, finish_check);
}

/* The wait can last for days, so the check is repeated at its end. */
static void poll_clients(uv_timer_t *timer)
{
    struct restart *restart = container_of(timer, struct restart, timer);
    struct daemon *daemon = restart->daemon;
    int64_t now = clock_now();

    daemon->refuses_hosted_jobs = now >= restart->forced_ns;
    if (daemon->draining || is_delayed(restart, now))
        return;
    if (now - restart->checked_ns > CHECK_LASTS_NS) {
        begin_check(restart);
        return;
    }
    restart->due = daemon->refuses_hosted_jobs = true;
    uv_timer_stop(timer);
}

/* A second request can bring the restart forward, and never puts it off. */
static void schedule(struct restart *restart, int64_t timeout_ns)
{
    int64_t now = clock_now();

    if (!restart->pending) {
        restart->asked_ns = now;
        restart->forced_ns = NEVER;
    }
    restart->pending = true;
    restart->forced_ns = MIN(restart->forced_ns, time_after(now, timeout_ns));
    uv_timer_start(&restart->timer, poll_clients, POLL_MS, POLL_MS);
}

static void answer(struct restart *restart, struct client *client)
{
    Gpuarb__PendingRestart *pending;

    if (restart->check_result < 0) {
        client_send_error(client, restart->tag, restart->check_result, &restart->check_failure);
        return;
    }
    log_info("pid %d has asked for a restart", client->pid);
    schedule(restart, restart->timeout_ns);
    pending = restart_describe(client);
    if (pending)
        client_send(client, REPLY(restart->tag, RESTART, .restart = pending));
    else
        client_send_error(client, restart->tag, -ENOMEM, &(struct reason){ "out of memory" });
    arena_reset(&restart->daemon->arena);
}

static void finish_check(uv_work_t *work, int status)
{
    struct restart *restart = container_of(work, struct restart, check);

    (void)status;
    restart->checking = false;
    if (restart->check_result < 0) {
        log_error("not restarting: %s", restart->check_failure.text);
        withdraw(restart);
    }
    if (restart->client) {
        answer(restart, restart->client);
        client_unref(restart->client);
        restart->client = NULL;
    }
    restart->checked_ns = clock_now();
    if (restart->pending)
        poll_clients(&restart->timer);
}

void restart_init(struct restart *restart, struct daemon *daemon, char **argv)
{
    restart->daemon = daemon;
    restart->argv = argv;
    daemon->restart = restart;
    uv_timer_init(&daemon->loop, &restart->timer);
}

int restart_handle_request(struct request *request)
{
    const Gpuarb__Restart *asked = request->message->restart;
    struct client *client = request->client;
    struct restart *restart = client->daemon->restart;

    if (!client->administers)
        return fail(&request->why, -EPERM, "only an administrator of gpuarbd may restart it");
    if (!restart->argv || client->daemon->draining)
        return fail(&request->why, -ESHUTDOWN, "gpuarbd is stopping");
    if (restart->client)
        return fail(&request->why, -EBUSY, "another request to restart is being checked");
    if (asked->timeout_ns < 0)
        return fail(&request->why, -ERANGE, "a timeout cannot be negative");
    if (asked->cancel) {
        if (!restart->pending)
            return fail(&request->why, -ENOENT, "no restart is pending");
        withdraw(restart);
        log_info("pid %d has cancelled the restart", client->pid);
        client_send_done(client, request->tag);
        return 0;
    }
    restart->client = client_ref(client);
    restart->tag = request->tag;
    restart->timeout_ns = !asked->when_idle ? 0 : asked->timeout_ns ? asked->timeout_ns : NEVER;
    begin_check(restart);
    return 0;
}

Gpuarb__PendingRestart *restart_describe(const struct client *asker)
{
    struct daemon *daemon = asker->daemon;
    const struct restart *restart = daemon->restart;
    Gpuarb__PendingRestart *out;
    int64_t now = clock_now();

    out = restart->pending ? arena_alloc(&daemon->arena, sizeof(*out)) : NULL;
    if (!out)
        return NULL;
    gpuarb__pending_restart__init(out);
    out->waited_ns = now - restart->asked_ns;
    out->left_ns = restart->forced_ns == NEVER ? -1 : MAX(restart->forced_ns - now, 0);
    out->delays = (Gpuarb__RestartDelay **)arena_alloc(
        &daemon->arena, (list_length(&daemon->clients) + 1) * sizeof(*out->delays));
    list_for_each (client, &daemon->clients, struct client, in_daemon) {
        Gpuarb__RestartDelay *delay;

        if (!delays_restart(client, now))
            continue;
        out->clients++;
        if (!client_oversees(asker, client->tenant))
            continue;
        delay = out->delays ? arena_alloc(&daemon->arena, sizeof(*delay)) : NULL;
        if (!delay)
            return NULL;
        gpuarb__restart_delay__init(delay);
        delay->tenant = client->tenant->name;
        delay->client = client->name;
        delay->pid = (uint32_t)client->pid;
        delay->jobs = client->hosted_jobs;
        delay->buffers = client->buffers;
        out->delays[out->n_delays++] = delay;
    }
    return out;
}
