#include "tests/gate/rig.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "proto/packet.h"
#include "tests/gate/nvidiactl.h"

/* Long enough that a launch which is not held nearly always shows. No pass depends on it. */
#define HELD_CHECK_NS (10 * MSEC)

static struct gated_program programs[8];

struct gated_program *program_exec(const char *const argv[])
{
    struct gated_program *program = programs;
    int input[2], output[2];

    while (program->pid)
        assert_true(++program < programs + ARRAY_SIZE(programs));
    assert_int_equal(pipe2(input, O_CLOEXEC), 0);
    assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    *program = (struct gated_program){ .pid = fork(), .input = input[1], .output = output[0] };
    assert_true(program->pid >= 0);
    if (program->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(output[1], STDERR_FILENO);
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    return program;
}

struct gated_program *program_run(const char *const words[])
{
    const char *argv[24] = { build_path("bin/gpuarbctl"), "run", "--name" }, **next = argv + 3;
    bool has_command = false;

    for (; *words; words++) {
        has_command |= strcmp(*words, "--") == 0;
        *next++ = *words;
    }
    if (!has_command)
        *next = build_path("tests/gate/program");
    return program_exec(argv);
}

void tell(struct gated_program *program, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vdprintf(program->input, format, args);
    va_end(args);
    dprintf(program->input, "\n");
}

/* Returns false at the end of the program's output. */
static bool read_answer(struct gated_program *program)
{
    char *line = program->answer;

    for (size_t length = 0;;) {
        if (packet_wait(program->output, POLLIN, clock_now() + TIMEOUT_NS) < 0)
            fail_msg("the program hangs, having said:\n%s", program->said);
        if (read(program->output, line + length, 1) != 1)
            return false;
        if (line[length++] != '\n' && length < sizeof(program->answer) - 1)
            continue;
        line[length] = '\0';
        if (line[0] == '=')
            return true;
        length = strlen(program->said);
        memccpy(program->said + length, line, '\0', sizeof(program->said) - length - 1);
        length = 0;
    }
}

unsigned await_answer(struct gated_program *program)
{
    if (!read_answer(program))
        fail_msg("the program has ended, having said:\n%s", program->said);
    return (unsigned)strtoul(program->answer + 1, NULL, 10);
}

long count_of(const struct gated_program *program, const char *name)
{
    const char *place = strstr(program->answer, name);

    assert_non_null(place);
    return strtol(place + strlen(name), NULL, 10);
}

void assert_is_held(struct gated_program *program, const char *name)
{
    await_true(queue_named(name) && queue_named(name)->pending);
    assert_int_equal(packet_wait(program->output, POLLIN, clock_now() + HELD_CHECK_NS), -ETIMEDOUT);
}

int program_finish(struct gated_program *program)
{
    pid_t pid = program->pid;

    close(program->input);
    while (read_answer(program))
        continue;
    close(program->output);
    program->pid = 0;
    if (strstr(program->said, "Sanitizer") || strstr(program->said, "runtime error:") ||
        strstr(program->said, NVIDIACTL_COMPLAINT))
        fail_msg("%s", program->said);
    return await_exit(pid);
}

const Gpuarb__QueueStatus *queue_named(const char *name)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    const Gpuarb__QueueStatus *newest = NULL;

    for (size_t i = 0; i < status->n_queues; i++)
        if (strcmp(status->queues[i]->asked->name, name) == 0 &&
            (!newest || status->queues[i]->granted->queue > newest->granted->queue))
            newest = status->queues[i];
    return newest;
}

uint64_t launches_seen(const char *name, const char *kind)
{
    const Gpuarb__QueueStatus *queue = queue_named(name);

    for (size_t i = 0; queue && queue->gate && i < queue->gate->n_launches; i++)
        if (strcmp(queue->gate->launches[i]->name, kind) == 0)
            return queue->gate->launches[i]->count;
    return 0;
}

void set_paused(const char *name, bool paused)
{
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    int socket = raw_greet(&shared_daemon);

    assert_non_null(queue_named(name));
    adjust.which_case = GPUARB__ADJUST__WHICH_QUEUE;
    adjust.queue = queue_named(name)->granted->queue;
    adjust.action_case = paused ? GPUARB__ADJUST__ACTION_PAUSE : GPUARB__ADJUST__ACTION_RESUME;
    adjust.pause = EMPTY;
    assert_int_equal(raw_call(socket, &REQUEST(ADJUST, adjust, &adjust), -1)->body_case,
                     GPUARB__REPLY__BODY_ADJUSTED);
    close(socket);
}

struct gated_program *add_idle_rival(void)
{
    struct gated_program *rival = PROGRAM("rival", "--priority", "50");

    ask(rival, "plain 1; sync");
    await_true(queue_named("rival")->pending == 0);
    return rival;
}

int clear_programs(void **state)
{
    (void)state;
    for (struct gated_program *program = programs; program < programs + ARRAY_SIZE(programs);
         program++) {
        if (program->pid) {
            kill(program->pid, SIGKILL);
            program_finish(program);
        }
    }
    await_true(daemon_status(&shared_daemon)->n_queues == 0);
    return 0;
}

static void add_option(const char *variable, const char *option)
{
    char options[512];

    snprintf(options, sizeof(options), "%s:%s", getenv(variable) ? getenv(variable) : "", option);
    setenv(variable, options, true);
}

int run_tests_on_double(const struct CMUnitTest *tests, size_t count)
{
    if (!backend_is("cpu"))
        return run_tests_on_cpu(tests, count, NULL);
    setenv("GPUARB_TEST_BACKEND", "cuda", true);
    setenv("LD_LIBRARY_PATH", build_path("tests/gate"), true);
    /* A folder with no MPS server. */
    setenv("CUDA_MPS_PIPE_DIRECTORY", build_path("tests/gate"), true);
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv(NVIDIACTL_VARIABLE);
    add_option("TSAN_OPTIONS", "die_after_fork=0:atexit_sleep_ms=0");
    add_option("ASAN_OPTIONS", "verify_asan_link_order=0"); /* for the preloaded nvidiactl */
    return run_tests_with_daemon(tests, count, "{}");
}
