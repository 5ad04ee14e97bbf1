#include "tests/vm/program.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/packet.h"

struct order {
    unsigned long request;
    uint64_t argument; /* little-endian, so this also serves as a 32-bit argument */
};

static struct program started[64];
static size_t started_count;

/* These are used only in the child process. */
static int device, to_test;

static void mask_interrupts(int how)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(how, &set, NULL);
}

static int perform(struct order order)
{
    int fd, r;

    if (order.request == FORK) {
        if (fork() == 0)
            pause();
        return 0;
    }
    fd = order.request == SET_DEADLINE ? open(LOCKS_PATH, O_RDWR) : device;
    r = ioctl(fd, order.request, &order.argument) < 0 ? -errno : 0;
    if (fd != device)
        close(fd);
    return r;
}

static void *run_order(void *order)
{
    int r;

    mask_interrupts(SIG_UNBLOCK);
    r = perform(*(struct order *)order);
    mask_interrupts(SIG_BLOCK);
    send(to_test, &r, sizeof(r), 0);
    free(order);
    return NULL;
}

static void ignore(int number)
{
    (void)number;
}

static _Noreturn void serve(uid_t uid)
{
    struct order *order;
    pthread_t thread;

    setpgid(0, 0);
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
    mask_interrupts(SIG_BLOCK);
    if (setgid(uid) < 0 || setuid(uid) < 0)
        _exit(EXIT_FAILURE);
    device = open(LOCKS_PATH, O_RDWR);
    while ((order = malloc(sizeof(*order))) && recv(to_test, order, sizeof(*order), 0) > 0 &&
           pthread_create(&thread, NULL, run_order, order) == 0)
        pthread_detach(thread);
    _exit(EXIT_FAILURE);
}

struct program start_program(uid_t uid)
{
    struct program program;
    int ends[2];

    assert_true(started_count < ARRAY_SIZE(started));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    to_test = ends[1];
    program = (struct program){ fork(), ends[0] };
    assert_true(program.pid >= 0);
    if (program.pid == 0)
        serve(uid);
    setpgid(program.pid, program.pid);
    close(ends[1]);
    return started[started_count++] = program;
}

void kill_program(struct program *program)
{
    assert_int_equal(kill(program->pid, SIGKILL), 0);
    assert_int_equal(await_exit(program->pid), 128 + SIGKILL);
}

void kill_all_programs(void)
{
    while (started_count) {
        const struct program *program = &started[--started_count];

        kill(-program->pid, SIGKILL);
        waitpid(program->pid, NULL, 0);
        close(program->socket);
    }
}

void order(const struct program *program, unsigned long request, uint64_t argument)
{
    const struct order order = { request, argument };

    assert_int_equal(send(program->socket, &order, sizeof(order), 0), sizeof(order));
}

bool has_result(const struct program *program)
{
    return poll(&(struct pollfd){ .fd = program->socket, .events = POLLIN }, 1, 0) > 0;
}

int result_of(const struct program *program)
{
    int r = 0;

    if (packet_wait(program->socket, POLLIN, clock_now() + TIMEOUT_NS) < 0)
        fail_msg("an ioctl never returned");
    assert_int_equal(recv(program->socket, &r, sizeof(r), 0), sizeof(r));
    return r;
}

int call(const struct program *program, unsigned long request, uint64_t argument)
{
    order(program, request, argument);
    return result_of(program);
}

bool is_blocked_in(const struct program *program, unsigned long request)
{
    char pattern[48], words[32], line[256];
    bool found = false;
    glob_t threads;

    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/syscall", program->pid);
    snprintf(words, sizeof(words), " %#lx ", request);
    assert_int_equal(glob(pattern, 0, NULL, &threads), 0);
    for (size_t i = 0; !found && i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");

        if (!file)
            continue;
        found = fgets(line, sizeof(line), file) && strstr(line, words);
        fclose(file);
    }
    globfree(&threads);
    return found;
}
