#include "daemon/worker/worker.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/spin.h"
#include "daemon/worker/mailbox.h"
#include "daemon/worker/runner.h"
#include "daemon/worker/service.h"
#include "daemon/worker/survey.h"
#include "proto/packet.h"

struct worker_device device;

/*
 * The worker always exits with _exit(), because a driver's atexit handler would wait for kernels
 * that may never end.
 */

void worker_send_report(const void *report, size_t size, int fd)
{
    int r;

    while ((r = packet_send(WORKER_SOCKET, report, size, fd)) == -EAGAIN)
        packet_wait(WORKER_SOCKET, POLLOUT, NEVER);
    if (r < 0)
        _exit(r == -EPIPE || r == -ECONNRESET ? EXIT_SUCCESS : EXIT_FAILURE);
}

void worker_send_done(int result, uint64_t address, int fd, const struct reason *why)
{
    struct report report = { .kind = REPORT_DONE, .done = { result, .address = address } };

    if (result < 0)
        report.done.why = *why;
    worker_send_report(&report, sizeof(report), fd);
}

void worker_receive_order(struct order *order, int *fd)
{
    struct packet_fds fds;
    ssize_t size;

    while ((size = packet_receive(WORKER_SOCKET, order, sizeof(*order), &fds)) == -EAGAIN)
        packet_wait(WORKER_SOCKET, POLLIN, NEVER);
    if (size != sizeof(*order))
        _exit(size == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
    if (fds.truncated)
        worker_fault(&(struct reason){ "the worker is out of descriptors" });
    *fd = fds.count ? fds.fds[0] : -1;
}

_Noreturn void worker_fault(const struct reason *why)
{
    struct report report = { .kind = REPORT_FAULT, .done.why = *why };

    worker_send_report(&report, sizeof(report), -1);
    _exit(EXIT_FAILURE);
}

static void isolate_process(void)
{
    prctl(PR_SET_DUMPABLE, 0UL); /* workers share a uid, and must not read each other */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    prctl(PR_SET_NAME, "gpuarbd-worker");
    closefrom(WORKER_SOCKET + 1);
    signal(SIGINT, SIG_IGN); /* Ctrl-C reaches workers too, but the daemon stops them */
    signal(SIGPIPE, SIG_IGN);
}

static int probe(const struct backend_options *options, struct reason *why)
{
    static struct device_info found[DEVICES_MAX];
    int count = device.backend->probe(options, found, why);

    for (int i = 0; i < count; i++)
        worker_send_report(&(struct report){ .kind = REPORT_DEVICE, .device = found[i] },
                           sizeof(struct report), -1);
    return MIN(count, 0);
}

static int open_device(const struct order *order, int rings, struct reason *why)
{
    int index = (int)order->device.index, r = mailbox_open(rings, why);

    close(rings);
    device.info = order->device.info;
    if (r == 0 && device.backend->find_again)
        r = index = device.backend->find_again(&device.info, why);
    if (r >= 0)
        r = device.backend->open(&order->device.options, (unsigned)index, mailbox_wake, why);
    return r < 0 ? r : service_start(why);
}

int worker_main(void)
{
    struct order order;
    struct reason why;
    int fd, r;

    isolate_process();
    worker_receive_order(&order, &fd);
    if (order.kind == ORDER_SURVEY)
        survey_serve(&order);
    device.backend = backend_named(order.device.backend);
    if (!device.backend)
        r = fail(&why, -ENODEV, "there is no such back end");
    else if (order.kind == ORDER_PROBE)
        r = probe(&order.device.options, &why);
    else
        r = open_device(&order, fd, &why);

    worker_send_done(r, 0, -1, &why);
    if (r < 0 || order.kind == ORDER_PROBE)
        _exit(EXIT_SUCCESS);
    thread_prefer_latency();
    runner_run();
}
