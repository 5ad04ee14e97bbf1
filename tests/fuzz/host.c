#include "tests/fuzz/host.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "daemon/backend/cpu/task.h"
#include "daemon/server.h"
#include "daemon/worker/worker.h"
#include "proto/packet.h"
#include "tests/folder.h"
#include "tests/fuzz/fuzz.h"

/* The limits are small, so that inputs can reach them and no input keeps a worker busy. */
static const char config[] =
    "{\"backend\": \"cpu\", \"log_level\": \"error\", \"max_timeout\": \"200ms\","
    " \"flight_recorder\": \"64KiB\", \"cpu\": {\"devices\": 2, \"cus\": 4, \"memory\": \"64MiB\"},"
    " \"limits\": {\"queues\": 24, \"jobs\": 64, \"objects\": 96, \"workers\": 3,"
    " \"job_memory\": \"4MiB\", \"pinned_memory\": \"8MiB\"}, \"evict_after\": \"100ms\","
    " \"classes\": {\"serving\": {\"priority\": 50, \"memory\": \"1MiB\", \"min\": 10},"
    " \"batch\": {\"cap\": 50, \"period\": \"10ms\", \"budget\": \"1ms\"}},"
    " \"rules\": [{\"user\": \"*\", \"tenant\": \"" HOST_TENANT "\"}]}";

static char folder[] = "/tmp/gpuarb-fuzz-XXXXXX", socket_path[64];
static struct settings settings;
static pthread_t thread;
static bool serving;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's and the sanitizer's names. */
int __lsan_is_turned_off(void);
void __real_cpu_task_run(const struct cpu_task *task, struct block_range *range,
                         const struct block_context *context);
void __wrap_cpu_task_run(const struct cpu_task *task, struct block_range *range,
                         const struct block_context *context);

/* Kernels are skipped, since they may fault. Copies and fills run, since the daemon checks them. */
void __wrap_cpu_task_run(const struct cpu_task *task, struct block_range *range,
                         const struct block_context *context)
{
    if (task->operation.kind == OPERATION_LAUNCH)
        range->first = range->end;
    else
        __real_cpu_task_run(task, range, context);
}

/* The leak checker cannot see pointers in the recorder's mapping, so it runs only at the end. */
int __lsan_is_turned_off(void)
{
    return serving;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void *serve(void *unused)
{
    struct reason why;

    require(server_run(&settings, NULL, &why) == 0, "%s", why.text);
    return unused;
}

/* Stops the daemon at exit, before the leak checker runs. */
static void stop(void)
{
    pthread_kill(thread, SIGINT);
    pthread_join(thread, NULL);
    settings_free(&settings);
    remove_tree(folder);
    serving = false;
}

const char *host_daemon(int argc, char **argv)
{
    static struct input_file file;
    struct reason why;
    int fd;

    if (argc == 2 && strcmp(argv[1], WORKER_FLAG) == 0)
        _exit(worker_main());
    require(mkdtemp(folder), "%s", strerror(errno));
    snprintf(socket_path, sizeof(socket_path), "%s/socket", folder);
    file = input_file((const uint8_t *)config, strlen(config));
    require(settings_load(&settings, &(struct settings_flags){ file.path, socket_path, -1, -1 },
                          &why) == 0,
            "%s", why.text);
    signal(SIGPIPE, SIG_IGN);
    unsetenv("NOTIFY_SOCKET"); /* whatever started the fuzzer is not its supervisor */
    require(pthread_create(&thread, NULL, serve, NULL) == 0, "cannot start a thread");
    while ((fd = socket_connect(socket_path, &why)) < 0)
        sleep_until(clock_now() + 10 * MSEC);
    close(fd);
    serving = true;
    atexit(stop);
    return socket_path;
}
