#include "client/gate/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/common/lease_client_join.h"
#include "client/gate/hook.h"
#include "client/gate/monitor.h"
#include "client/gate/settings.h"

#define WAITERS_POLL_NS (100 * USEC)

/* One cause, such as no daemon, is said once for all GPUs. */
static void warn_unmanaged(const struct reason *why)
{
    static struct reason last;

    if (strcmp(last.text, why->text) != 0)
        say("%s; running unmanaged until gpuarbd takes this program", why->text);
    last = *why;
}

static int join(const char *uuid, struct lessee **lessee, struct reason *why)
{
    const struct settings *set = settings();
    const struct lessee_request request = {
        .socket = settings_socket(),
        .contract = set->contract,
        .contract_bytes = set->contract_bytes,
        .uuid = uuid,
        .until = clock_now() + JOIN_PATIENCE_NS,
    };
    struct lessee *made;
    int r;

    if (set->contract_bytes == 0)
        return fail(why, -ENOENT, "$" GATE_CONTRACT_VARIABLE " is not as `gpuarbctl run` sets it");
    made = calloc(1, sizeof(*made));
    r = made ? lessee_join(made, &request, why) : fail_no_memory(why);
    if (r != 0) {
        free(made);
        return r;
    }
    made->defers_kicks = true;
    *lessee = made;
    return 0;
}

/* The daemon is there, and will not have these terms. */
static bool is_refusal(int error)
{
    return error == -EPERM || error == -EINVAL || error == -ERANGE || error == -ENOTSUP ||
           error == -EBUSY || error == -ENOSPC || error == -EDQUOT;
}

static struct queue *queue_new(const char *uuid)
{
    struct queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return NULL;
    snprintf(queue->uuid, sizeof(queue->uuid), "%s", uuid);
    list_init(&queue->lanes);
    list_append(&gate.queues, &queue->link);
    keeper_start();
    return queue;
}

static struct queue *open_own_queue(const char *uuid)
{
    struct queue *queue = queue_new(uuid);
    struct reason why;
    int r = queue ? join(uuid, &queue->lessee, &why) : fail_no_memory(&why);

    if (r < 0 && (settings()->strict || is_refusal(r)))
        refuse_to_run(&why);
    if (r < 0)
        warn_unmanaged(&why);
    else if (why.text[0])
        say("%s", why.text);
    return queue;
}

/* A lease comes before the process's own queue, and this thread's lease before another's. */
static int claim_of(const struct queue *queue)
{
    return queue->leased + (queue->leased && pthread_equal(queue->leaseholder, pthread_self()));
}

struct queue *membership_queue(const char *uuid)
{
    struct queue *best = NULL;

    list_for_each (queue, &gate.queues, struct queue, link)
        if ((!best || claim_of(queue) >= claim_of(best)) && strcmp(queue->uuid, uuid) == 0)
            best = queue;
    return best ? best : open_own_queue(uuid);
}

bool membership_is_unmanaged(const char *uuid, int64_t now)
{
    list_for_each (queue, &gate.queues, struct queue, link)
        if (queue->lessee && strcmp(queue->uuid, uuid) == 0 &&
            lessee_is_unmanaged(queue->lessee, now))
            return true;
    return false;
}

/* Returns the lessee, once no thread is using it. */
static struct lessee *take_lessee(struct queue *queue)
{
    struct lessee *lessee = queue->lessee;

    queue_end_job(queue, clock_now());
    queue->lessee = NULL;
    while (queue->waiters) {
        gate_unlock();
        sleep_until(clock_now() + WAITERS_POLL_NS);
        gate_lock();
    }
    return lessee;
}

static void leave(struct queue *queue)
{
    struct lessee *lessee = take_lessee(queue);

    close(lessee->socket);
    lessee_free(lessee);
    free(lessee);
    warn_unmanaged(&(struct reason){ "gpuarbd has gone" });
}

static void rejoin(struct queue *queue)
{
    struct lessee *lessee = NULL;
    struct reason why;
    int r;

    gate_unlock();
    r = join(queue->uuid, &lessee, &why);
    gate_lock();
    queue->lessee = lessee;
    if (is_refusal(r) || r == -EPROTONOSUPPORT)
        warn_unmanaged(&why);
}

static void tell_unpaced(struct lessee *lessee, const struct runtime *runtime)
{
    for (struct hook *const *hook = runtime->hooks; *hook; hook++) {
        uint64_t calls = (*hook)->unpaced - (*hook)->told;

        if (calls)
            lessee_count_unpaced(lessee, (*hook)->symbol, calls);
        (*hook)->told += calls;
    }
}

/* The process's own queues are never freed, so the walk outlasts letting go of the lock. */
void membership_renew(void)
{
    list_for_each (queue, &gate.queues, struct queue, link) {
        if (queue->leased)
            continue;
        if (queue->lessee && lessee_is_orphaned(queue->lessee))
            leave(queue);
        if (!queue->lessee)
            rejoin(queue);
        if (queue->lessee) {
            tell_unpaced(queue->lessee, &cuda_runtime);
            tell_unpaced(queue->lessee, &hip_runtime);
        }
    }
}

/* A child that kept a socket open would hide its parent's death from the daemon. */
void membership_disown(void)
{
    list_for_each (queue, &gate.queues, struct queue, link)
        if (queue->lessee && !queue->leased)
            close(queue->lessee->socket);
}

static bool open_lease(struct lessee *lessee, const char *uuid)
{
    struct queue *lease;

    list_for_each (queue, &gate.queues, struct queue, link) {
        if (!queue->leased && strcmp(queue->uuid, uuid) == 0) {
            queue_end_job(queue, clock_now());
            queue_wake_daemon(queue);
        }
    }
    lease = queue_new(uuid);
    if (!lease)
        return false;
    lease->lessee = lessee;
    lease->leased = lease->open = true;
    lease->leaseholder = pthread_self();
    return true;
}

static void close_lease(const struct lessee *lessee)
{
    list_for_each (queue, &gate.queues, struct queue, link) {
        if (queue->lessee == lessee) {
            list_remove(&queue->link);
            take_lessee(queue);
            free(queue);
            return;
        }
    }
}

EXPORTED gate_lease_hook gpuarb_gate_lease;

bool gpuarb_gate_lease(uint32_t layout, struct lessee *lessee, const char *uuid, bool open)
{
    bool paces = layout == LEASE_LAYOUT;

    gate_lock();
    if (paces && open)
        paces = !gate.closed && open_lease(lessee, uuid);
    else if (paces)
        close_lease(lessee);
    gate_unlock();
    return paces;
}
