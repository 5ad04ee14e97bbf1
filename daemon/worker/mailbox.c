#include "daemon/worker/mailbox.h"

#include <string.h>

#include "base/spin.h"
#include "daemon/worker/worker.h"
#include "proto/limits.h"
#include "proto/ring.h"

#define FULL_RING_SLEEP_NS (100 * USEC)

static struct ring_pair rings;
static atomic_bool woken;

int mailbox_open(int fd, struct reason *why)
{
    int r = ring_pair_attach(&rings, fd, why);

    if (r == 0)
        ring_pair_populate(&rings);
    return r;
}

static void kick_daemon(void)
{
    const enum report_kind kick = REPORT_KICK;

    worker_send_report(&kick, sizeof(kick), -1);
}

const struct worker_command *mailbox_take(size_t *extra)
{
    static union {
        struct worker_command command;
        char bytes[PACKET_MAX];
    } packet;
    ssize_t size = ring_read(&rings.in, &packet);

    if (size == -EAGAIN)
        return NULL;
    if (size < (ssize_t)sizeof(packet.command))
        worker_fault(&(struct reason){ "something overwrote the worker's commands" });
    if (ring_take_sleeping_writer(&rings.in))
        kick_daemon();
    *extra = (size_t)size - sizeof(packet.command);
    return &packet.command;
}

bool mailbox_has_commands(void)
{
    return ring_readable(&rings.in);
}

static void wake_daemon(void)
{
    if (ring_take_sleeping_reader(&rings.out))
        kick_daemon();
}

void mailbox_post(const struct event *event, const char *text)
{
    char packet[sizeof(*event) + sizeof(struct reason)];
    size_t length = text ? strnlen(text, sizeof(struct reason) - 1) : 0;

    memcpy(packet, event, sizeof(*event));
    if (length)
        memcpy(packet + sizeof(*event), text, length);
    while (ring_write(&rings.out, packet, sizeof(*event) + length) < 0) {
        wake_daemon();
        sleep_until(clock_now() + FULL_RING_SLEEP_NS);
    }
    if (event->kind != EVENT_STARTED && event->kind != EVENT_STEP)
        wake_daemon();
}

void mailbox_acquire(void)
{
    (void)atomic_load(&rings.out.shared->written); /* pairs with ring_write() */
}

/*
 * The sleeper sets the ring's flag before it reads woken, and the waker sets woken before it reads
 * the flag, so no wake-up is lost.
 */
void mailbox_sleep(int64_t until)
{
    if (ring_reader_sleep(&rings.in) && !atomic_exchange(&woken, false))
        futex_wait(&rings.in.shared->reader_asleep, 1, until);
    ring_reader_wake(&rings.in);
}

void mailbox_wake(void)
{
    atomic_store(&woken, true);
    if (ring_take_sleeping_reader(&rings.in))
        futex_wake(&rings.in.shared->reader_asleep);
}
