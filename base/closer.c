#include "base/closer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"

/* This pipe carries descriptor numbers to the closing thread. */
static int fd_pipe[2] = { -1, -1 };

static void *close_all(void *unused)
{
    int fd;

    while (read(fd_pipe[0], &fd, sizeof(fd)) == sizeof(fd)) {
        /* With SO_LINGER set, closing a socket could block and delay every later close. */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger));
        close(fd);
    }
    return unused;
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
    if (fd >= 0 && write(fd_pipe[1], &fd, sizeof(fd)) < 0)
        close(fd);
}
