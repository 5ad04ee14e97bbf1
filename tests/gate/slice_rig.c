#include "tests/gate/slice_rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct nvidiactl *nvidiactl;
struct nvml_double *nvml;

/* The daemon of the other tests, whose folder holds the files that outlast a sliced daemon. */
static struct daemon outer_daemon;

/* Names a file in the variable, and returns its path. No such file exists yet. */
static const char *name_file(const char *variable)
{
    static char path[96];

    snprintf(path, sizeof(path), "%s/%s", outer_daemon.folder, variable);
    unlink(path);
    setenv(variable, path, true);
    return path;
}

static void *share_file(const char *variable, size_t bytes)
{
    int fd = open(name_file(variable), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *mapped;

    if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0)
        fail_msg("cannot make the file for $%s", variable);
    mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(mapped, MAP_FAILED);
    close(fd);
    return mapped;
}

/* Only the daemon has the fake preloaded. In a program it would then come before the gate. */
static void start_daemon_with(const char *library_path, const char *config)
{
    setenv("LD_LIBRARY_PATH", library_path, true);
    setenv("LD_PRELOAD", "libnvidiactl.so.1", true);
    daemon_start(&shared_daemon, config);
    unsetenv("LD_PRELOAD");
    setenv("LD_LIBRARY_PATH", build_path("tests/gate"), true);
    assert_int_equal(symlink(shared_daemon.socket, name_file("GPUARB_SOCKET")), 0);
}

void start_sliced_daemon(const char *config)
{
    start_daemon_with(build_path("tests/gate:%s", build_path("tests/doubles")), config);
}

void start_daemon_without_nvml(void)
{
    start_daemon_with(build_path("tests/gate"), "{}");
}

int begin_sliced_test(void **state)
{
    (void)state;
    outer_daemon = shared_daemon;
    nvidiactl = share_file(NVIDIACTL_VARIABLE, sizeof(*nvidiactl));
    nvml = share_file(NVML_DOUBLE_VARIABLE, sizeof(*nvml));
    start_sliced_daemon("{}");
    return 0;
}

/* The other tests get their daemon back before anything here can fail. */
int end_sliced_test(void **state)
{
    struct daemon daemon = shared_daemon;

    shared_daemon = outer_daemon;
    setenv("GPUARB_SOCKET", shared_daemon.socket, true);
    unsetenv(NVIDIACTL_VARIABLE);
    unsetenv(NVML_DOUBLE_VARIABLE);
    unsetenv("DOUBLE_MPS");
    munmap(nvidiactl, sizeof(*nvidiactl));
    munmap(nvml, sizeof(*nvml));

    clear_programs(state);
    if (daemon.pid) {
        unsigned aborts = times_logged(&daemon, NVIDIACTL_COMPLAINT);

        kill(daemon.pid, SIGCONT);
        daemon_stop(&daemon);
        assert_int_equal(aborts, 0);
    }
    return 0;
}

/* Slices */

static bool is_slice(int64_t actual_us, int slice_us)
{
    if (slice_us == ANY_LONG_SLICE)
        return actual_us == SHARED_LONG_SLICE || actual_us == LONG_SLICE;
    return actual_us == slice_us;
}

static bool is_group_of(const struct nvidiactl_object *object, pid_t pid, unsigned gpu)
{
    return object->names.class == RM_CLASS_CHANNEL_GROUP && object->pid == pid &&
           object->gpu == gpu;
}

bool device_holds(pid_t pid, unsigned gpu, int slice_us)
{
    bool any = false;

    for_each_object (group, nvidiactl) {
        int default_us = group->computes ? COMPUTE_SLICE_US : NEW_GROUP_SLICE_US;

        if (!is_group_of(group, pid, gpu))
            continue;
        if (!is_slice((int64_t)group->slice_us, slice_us == DEFAULT_SLICE ? default_us : slice_us))
            return false;
        any = true;
    }
    return any;
}

bool status_shows(const char *name, int slice_us, const char *reason)
{
    const Gpuarb__QueueStatus *queue = queue_named(name);

    return queue && is_slice(queue->time_slice_ns / USEC, slice_us) &&
           queue->preemptible == (slice_us == SHORT_SLICE) &&
           strstr(queue->time_slice_reason, reason);
}

static bool device_holds_for(const char *name, int slice_us)
{
    const Gpuarb__QueueStatus *queue = queue_named(name);
    unsigned gpu = queue->granted->device;
    pid_t pid = (pid_t)queue->pid;

    if (queue->worker)
        pid = (pid_t)worker_status(&shared_daemon, (gpuarb_queue){ queue->granted->queue })->pid;
    return device_holds(pid, gpu, slice_us);
}

void await_slice(const char *name, int slice_us, const char *reason)
{
    const Gpuarb__QueueStatus *queue;

    for (int64_t until = clock_now() + TIMEOUT_NS; clock_now() < until;
         sleep_until(clock_now() + MSEC))
        if (status_shows(name, slice_us, reason) && device_holds_for(name, slice_us))
            return;

    for_each_object (group, nvidiactl)
        if (group->names.class == RM_CLASS_CHANNEL_GROUP)
            print_error("process %d has a group on GPU %u with %ju us\n", group->pid, group->gpu,
                        (uintmax_t)group->slice_us);
    queue = queue_named(name);
    fail_msg("%s never had %d us for \"%s\"; status gives %jd ns for \"%s\"", name, slice_us,
             reason, (intmax_t)(queue ? queue->time_slice_ns : 0),
             queue ? queue->time_slice_reason : "");
}

/* Programs */

struct gated_program *join(struct gated_program *program, const char *name)
{
    ask(program, "plain 1; sync");
    await_true(queue_named(name) && queue_named(name)->ok && !queue_named(name)->pending);
    return program;
}

struct pair start_pair(void)
{
    struct pair pair;

    pair.top = JOINED("top", "--priority", "50", "--no-overlap");
    pair.low = JOINED("low", "--no-overlap");
    await_slice("top", ANY_LONG_SLICE, BECAUSE_TOP);
    await_slice("low", SHORT_SLICE, BECAUSE_BELOW);
    return pair;
}

/* Tight pacing lets a launch go as the last one is about to end. Loose pacing allows 2 ms. */
enum pacing pacing_of(struct gated_program *program)
{
    long events, ahead_us;

    ask(program, "forget");
    events = count_of(program, "events");
    ask(program, "plain 500 x40; sync; sleep 2000");
    ahead_us = count_of(program, "most_ahead_us");
    if (count_of(program, "events") == events)
        return UNPACED;
    if (ahead_us <= 600)
        return TIGHTLY_PACED;
    return ahead_us >= 1200 && ahead_us <= 2500 ? LOOSELY_PACED : UNCLEARLY_PACED;
}

bool preloads_after(void (*run_job)(void *), void *argument, pid_t pid, int64_t period_ns)
{
    const int64_t tolerance_ns = 5 * MSEC;
    int64_t earliest_ns = clock_now() + period_ns - tolerance_ns, latest_ns;

    run_job(argument);
    latest_ns = clock_now() + period_ns + tolerance_ns;
    sleep_until(latest_ns);
    for_each_object (group, nvidiactl)
        if (is_group_of(group, pid, 0) && group->computes)
            return group->timed_event_ns >= earliest_ns && group->timed_event_ns <= latest_ns;
    fail_msg("process %d has no context", pid);
}
