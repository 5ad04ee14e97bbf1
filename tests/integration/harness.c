#include "tests/integration/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memfd.h"
#include "proto/packet.h"
#include "tests/folder.h"

#define DEFAULT_CONFIG "{\"cpu\": {\"cus\": 4}}"

struct daemon shared_daemon;
static const char *shared_config;
static bool show_logs;

const char *test_backend(void)
{
    const char *name = getenv("GPUARB_TEST_BACKEND");

    return name && *name ? name : "cpu";
}

bool backend_is(const char *name)
{
    return strcmp(test_backend(), name) == 0;
}

void plain_build_only(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip();
#endif
}

void cpu_only(void)
{
    if (!backend_is("cpu"))
        skip();
}

const char *build_path(const char *format, ...)
{
    static char paths[4][PATH_MAX];
    static unsigned turn;
    char *path = paths[turn++ % ARRAY_SIZE(paths)], self[PATH_MAX] = { 0 };
    va_list args;
    int length;

    assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
    length = snprintf(path, PATH_MAX, "%s/", dirname(dirname(self)));
    va_start(args, format);
    vsnprintf(path + length, PATH_MAX - (size_t)length, format, args);
    va_end(args);
    return path;
}

char *read_file(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct reason why;
    struct stat status;
    void *data;

    if (fd < 0 || fstat(fd, &status) < 0 || memfd_read(fd, (size_t)status.st_size, &data, &why) < 0)
        fail_msg("cannot read %s", path);
    close(fd);
    if (size)
        *size = (size_t)status.st_size;
    return data;
}

pid_t fork_dependant(int death_signal)
{
    pid_t pid = fork();

    assert_true(pid >= 0);
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, death_signal);
    return pid;
}

/* Starts a program, which the kernel kills if this process ends first. */
static pid_t spawn(const char *const argv[], int output)
{
    pid_t pid = fork_dependant(SIGKILL);

    if (pid > 0)
        return pid;
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(argv[0], (char *const *)argv);
    perror(argv[0]);
    _exit(127);
}

int await_exit(pid_t pid)
{
    int status = 0;

    await_true(waitpid(pid, &status, WNOHANG) == pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/*
 * Returns the text after a key in a /proc status file, or NULL if the key is absent. The text is
 * valid until the next call.
 */
static const char *status_value(const char *path, const char *key)
{
    static char line[128];
    FILE *file = fopen(path, "re");
    bool found = false;

    if (!file)
        return NULL;
    while (!found && fgets(line, sizeof(line), file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    return found ? line + strlen(key) : NULL;
}

static size_t count_threads(pid_t pid, bool (*is_one)(const char *status_path))
{
    char pattern[64];
    size_t count = 0;
    glob_t found;

    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/status", pid);
    assert_int_equal(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += is_one(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static bool is_not_stopped(const char *status_path)
{
    const char *state = status_value(status_path, "State:");

    return !state || !strstr(state, "(stopped)");
}

/*
 * This polls /proc because only a parent may use waitid(), and workers are the daemon's children.
 */
void freeze(pid_t pid)
{
    assert_int_equal(kill(pid, SIGSTOP), 0);
    await_true(count_threads(pid, is_not_stopped) == 0);
}

static bool takes_sigint(const char *status_path)
{
    const char *blocked = status_value(status_path, "SigBlk:");

    return blocked && !(strtoull(blocked, NULL, 16) >> (SIGINT - 1) & 1);
}

size_t count_threads_taking_signals(pid_t pid)
{
    return count_threads(pid, takes_sigint);
}

long resident_kib(pid_t pid)
{
    const char *resident;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    resident = status_value(path, "VmRSS:");
    if (!resident)
        fail_msg("cannot read VmRSS from %s", path);
    return strtol(resident, NULL, 10);
}

size_t count_descriptors(pid_t pid)
{
    char pattern[64];
    glob_t found;
    size_t count;

    snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
    assert_int_equal(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    count = found.gl_pathc;
    globfree(&found);
    return count;
}

void run_program(struct output *output, const char *const argv[])
{
    int fd = memfd_create("output", MFD_CLOEXEC);
    ssize_t size;

    if (fd < 0)
        fail_msg("cannot make a file for the output of %s", argv[0]);
    output->status = await_exit(spawn(argv, fd));
    size = pread(fd, output->text, sizeof(output->text) - 1, 0);
    output->text[MAX(size, 0)] = '\0';
    close(fd);
}

unsigned times_logged(const struct daemon *daemon, const char *words)
{
    char *log = read_file(daemon->log, NULL);
    unsigned count = 0;

    for (const char *at = log; (at = strstr(at, words)); at++)
        count++;
    free(log);
    return count;
}

/* Checks an ended daemon's log and removes its folder. problem is NULL if it ended as expected. */
static void clean_up(struct daemon *daemon, const char *problem)
{
    char *log = read_file(daemon->log, NULL);

    if (strstr(log, "Sanitizer") || strstr(log, "runtime error:"))
        problem = "or a worker made a sanitizer report";
    if (problem || show_logs || getenv("GPUARB_TEST_VERBOSE"))
        fprintf(stderr, "The daemon's log:\n%s", log);
    free(log);
    remove_tree(daemon->folder);
    daemon->pid = 0;
    if (problem)
        fail_msg("gpuarbd %s", problem);
}

void rewrite_config(const struct daemon *daemon, const char *text)
{
    FILE *file = fopen(daemon->config, "we");

    if (!file)
        fail_msg("cannot write %s", daemon->config);
    if (text[0] == '{' && !strstr(text, "silence_timeout")) {
        fprintf(file, "{\"silence_timeout\": \"%jdns\"%s", (intmax_t)SILENCE_NS,
                text[1] == '}' ? "" : ", ");
        text++;
    }
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void make_folder(struct daemon *daemon, const char *config)
{
    *daemon = (struct daemon){ .folder = "/tmp/gpuarb-test-XXXXXX" };
    assert_non_null(mkdtemp(daemon->folder));
    assert_int_equal(chmod(daemon->folder, 0755), 0); /* for tests that act as other users */
    snprintf(daemon->socket, sizeof(daemon->socket), "%s/socket", daemon->folder);
    snprintf(daemon->config, sizeof(daemon->config), "%s/config.json", daemon->folder);
    snprintf(daemon->log, sizeof(daemon->log), "%s/log", daemon->folder);
    rewrite_config(daemon, config ? config : DEFAULT_CONFIG);
}

static bool is_listening(struct daemon *daemon)
{
    struct reason why;
    int fd;

    if (waitpid(daemon->pid, NULL, WNOHANG) == daemon->pid)
        clean_up(daemon, "did not start");
    fd = socket_connect(daemon->socket, &why);
    return fd >= 0 && close(fd) == 0;
}

static void start_in_folder(struct daemon *daemon, const char *program)
{
    const char *const argv[] = {
        build_path("%s", program),
        "--config",
        daemon->config,
        "--socket",
        daemon->socket,
        "--backend",
        test_backend(),
        NULL,
    };
    int log;

    log = open(daemon->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        fail_msg("cannot write %s", daemon->log);
    daemon->pid = spawn(argv, log);
    close(log);
    await_true(is_listening(daemon));
}

void daemon_start_program(struct daemon *daemon, const char *program, const char *config)
{
    make_folder(daemon, config);
    start_in_folder(daemon, program);
}

void daemon_start(struct daemon *daemon, const char *config)
{
    daemon_start_program(daemon, "bin/gpuarbd", config);
}

static int end_with(const struct daemon *daemon, int signal)
{
    if (daemon->pid <= 0)
        fail_msg("gpuarbd is not running");
    assert_int_equal(kill(daemon->pid, signal), 0);
    return await_exit(daemon->pid);
}

void daemon_restart(struct daemon *daemon, int signal)
{
    assert_int_equal(end_with(daemon, signal), signal == SIGKILL ? 128 + SIGKILL : 0);
    start_in_folder(daemon, "bin/gpuarbd");
}

static void judge_stop(struct daemon *daemon, int status)
{
    char problem[32];

    snprintf(problem, sizeof(problem), "exited with status %d", status);
    if (status != 0)
        clean_up(daemon, problem);
    else
        clean_up(daemon, access(daemon->socket, F_OK) == 0 ? "left its socket behind" : NULL);
}

void daemon_stop(struct daemon *daemon)
{
    judge_stop(daemon, end_with(daemon, SIGINT));
}

void daemon_await_stop(struct daemon *daemon)
{
    judge_stop(daemon, await_exit(daemon->pid));
}

void daemon_kill(struct daemon *daemon)
{
    clean_up(daemon, end_with(daemon, SIGKILL) == 128 + SIGKILL ? NULL : "had already died");
}

static int start_shared_daemon(void **state)
{
    (void)state;
    daemon_start(&shared_daemon, shared_config);
    setenv("GPUARB_CONTEXT", TEST_CONTEXT, 1);
    return setenv("GPUARB_SOCKET", shared_daemon.socket, 1);
}

TEST(the_daemon_ends_cleanly)
{
    daemon_stop(&shared_daemon);
}

int run_tests_with_daemon(const struct CMUnitTest *tests, size_t count, const char *config)
{
    /* Stopping the daemon is a test, since cmocka ignores a failure in a group's teardown. */
    const struct CMUnitTest ending[] = { cmocka_unit_test(the_daemon_ends_cleanly) };
    int failed;

    setvbuf(stdout, NULL, _IOLBF, 0);
    shared_config = config;
    if (getenv("GPUARB_TEST_FILTER"))
        cmocka_set_test_filter(getenv("GPUARB_TEST_FILTER"));
    failed = _cmocka_run_group_tests("tests", tests, count, start_shared_daemon, NULL);
    cmocka_set_test_filter(NULL);
    show_logs = failed != 0;
    return cmocka_run_group_tests(ending, NULL, NULL) || failed;
}

TEST(these_tests_need_no_gpu)
{
    skip();
}

int run_tests_on_cpu(const struct CMUnitTest *tests, size_t count, const char *config)
{
    const struct CMUnitTest none[] = { cmocka_unit_test(these_tests_need_no_gpu) };

    if (backend_is("cpu"))
        return run_tests_with_daemon(tests, count, config);
    return cmocka_run_group_tests(none, NULL, NULL);
}
