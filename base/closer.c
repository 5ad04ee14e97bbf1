#include "base/closer.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"

/* This pipe carries the items to the closing thread. */
static int fd_pipe[2] = { -1, -1 };

struct item {
    void *memory;
    intptr_t fd; /* -1 for none; it is this wide so that the struct has no padding */
};

static void *close_all(void *unused)
{
    struct item item;

    while (read(fd_pipe[0], &item, sizeof(item)) == sizeof(item)) {
        free(item.memory);
        if (item.fd < 0)
            continue;
        /* With SO_LINGER set, closing a socket could block and delay every later close. */
        setsockopt((int)item.fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 },
                   sizeof(struct linger));
        close((int)item.fd);
    }
    return unused;
}

static bool hand_over(struct item item)
{
    return write(fd_pipe[1], &item, sizeof(item)) >= 0;
}

int closer_start(struct reason *why)
{
    pthread_t thread;

    if (pipe2(fd_pipe, O_CLOEXEC) < 0 || fcntl(fd_pipe[1], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(why, "cannot create a pipe");
    fcntl(fd_pipe[1], F_SETPIPE_SZ, (int)MIB);
    errno = background_thread_start(&thread, close_all, NULL);
    if (errno)
        return fail_errno(why, "cannot start a thread");
    pthread_detach(thread);
    return 0;
}

void close_later(int fd)
{
    if (fd >= 0 && !hand_over((struct item){ .fd = fd }))
        close(fd);
}

void free_later(void *memory)
{
    if (malloc_usable_size(memory) < MIB || !hand_over((struct item){ memory, -1 }))
        free(memory);
}
