#include "client/common/socket_guard.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"

enum {
    HIGH_DESCRIPTOR = 900, /* leaves room below the usual limit of 1024 */
    HIGH_DESCRIPTORS = 100,
    ALREADY_CLOSED = 2, /* an identity that nothing has, since the real ones are odd */
    GUARDED_MAX = 128,  /* the gate has two sockets for each GPU, and a few other files */
};

/* Each entry is 0, or the result of entry_of(). */
static _Atomic(uint64_t) guarded[GUARDED_MAX];

static uint64_t entry_of(int socket, uint32_t identity)
{
    return (uint64_t)identity << 32 | (uint32_t)socket;
}

static void replace_entry(uint64_t before, uint64_t after)
{
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
        if (atomic_compare_exchange_strong(&guarded[i], &(uint64_t){ before }, after))
            return;
}

/* Returns a number for the open file, or 0 if there is none. The function fstat() would need
 * glibc 2.33. */
static uint32_t identity_of(int descriptor)
{
    struct stat status = { 0 };

    syscall(SYS_fstat, descriptor, &status);
    return status.st_ino ? (uint32_t)hash_mix(hash_mix(0, status.st_dev), status.st_ino) | 1 : 0;
}

/*
 * The numbers rotate. Otherwise one of the gate's threads would often get the number that another
 * has just lost, and is still waiting on.
 */
int socket_guard(int socket, uint32_t *identity)
{
    static atomic_uint turn;
    int high = fcntl(socket, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR + (int)(turn++ % HIGH_DESCRIPTORS));

    if (high >= 0) {
        close(socket);
        socket = high;
    }
    *identity = identity_of(socket);
    if (!*identity)
        *identity = ALREADY_CLOSED;
    replace_entry(0, entry_of(socket, *identity));
    return socket;
}

bool socket_guard_holds(int socket, uint32_t identity)
{
    return !identity || identity_of(socket) == identity;
}

void socket_guard_close(int socket, uint32_t identity)
{
    if (socket_guard_holds(socket, identity))
        close(socket);
    replace_entry(entry_of(socket, identity), 0);
}

void socket_guard_close_all(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
        uint64_t entry = guarded[i];

        if (entry)
            socket_guard_close((int)(uint32_t)entry, (uint32_t)(entry >> 32));
    }
}
