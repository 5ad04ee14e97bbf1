#include "tests/gate/swap_rig.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/packet.h"

struct gated_program *start_with(const char *variables, const char *name, const char *options)
{
    char script[1024];

    snprintf(script, sizeof(script),
             "exec env DOUBLE_GPU_MIB=%d %s \"$0/bin/gpuarbctl\" run --name %s %s "
             "\"$0/tests/gate/swap\"",
             GPU_MIB, variables, name, options);
    return program_exec(WORDS("sh", "-c", script, build_path(".")));
}

struct gated_program *start(const char *name, const char *options, const char *commands)
{
    struct gated_program *program = start_with("", name, options);

    ask(program, "gpu 0; %s", commands);
    if (strstr(options, "--swappable") && strstr(commands, "linear"))
        await_true(memory_of(program)->swappable);
    daemon_status(&shared_daemon); /* the daemon reads the program's reports before it answers */
    return program;
}

const Gpuarb__GatedMemory *memory_of(const struct gated_program *program)
{
    static const Gpuarb__GatedMemory none = GPUARB__GATED_MEMORY__INIT;
    const Gpuarb__Status *status = daemon_status(&shared_daemon);

    for (size_t i = 0; i < status->n_gated_memory; i++)
        if (status->gated_memory[i]->pid == (uint32_t)program->pid &&
            status->gated_memory[i]->device == 0)
            return status->gated_memory[i];
    return &none;
}

long held_mib(struct gated_program *program)
{
    ask(program, "nothing");
    return count_of(program, "held");
}

struct gated_program *start_evicting(const char *name)
{
    return program_exec(WORDS(build_path("bin/gpuarbctl"), "evict", name));
}

void await_stall(const struct gated_program *program)
{
    await_true(waitpid(program->pid, NULL, WUNTRACED | WNOHANG) == program->pid);
}

uint64_t pinned_mib(void)
{
    const Gpuarb__Status *status = daemon_status(&shared_daemon);
    uint64_t bytes = 0;

    for (size_t tenant = 0; tenant < status->n_tenants; tenant++)
        for (size_t i = 0; i < status->tenants[tenant]->n_quotas; i++)
            if (strcmp(status->tenants[tenant]->quotas[i]->name, "pinned_memory") == 0)
                bytes += status->tenants[tenant]->quotas[i]->used;
    return bytes / MIB;
}

void configure(const char *config)
{
    rewrite_config(&shared_daemon, config);
    CTL(0, "reload");
}

void kill_program(struct gated_program *program)
{
    kill(program->pid, SIGKILL);
    program_finish(program);
}

void assert_waits_for(struct gated_program *program, const char *words)
{
    await_true(strstr(memory_of(program)->waits_for, words));
    assert_int_equal(packet_wait(program->output, POLLIN, clock_now()), -ETIMEDOUT);
}

int clear_swapping(void **state)
{
    clear_programs(state);
    await_true(pinned_mib() == 0);
    configure("{}");
    return 0;
}

/* The daemon's workers share the programs' GPUs. */
int run_swap_tests(const struct CMUnitTest *tests, size_t count)
{
    char path[] = "/tmp/gpuarb-gpus-XXXXXX", size[16];
    int failures;

    close(mkstemp(path));
    snprintf(size, sizeof(size), "%d", DAEMON_GPU_MIB);
    setenv("DOUBLE_MEMORY", path, true);
    setenv("DOUBLE_GPU_MIB", size, true);
    failures = run_tests_on_double(tests, count);
    unlink(path);
    return failures;
}
