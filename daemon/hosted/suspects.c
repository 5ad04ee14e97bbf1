#include "daemon/hosted/suspects.h"

#include "base/hash.h"
#include "daemon/connection/client.h"
#include "daemon/hosted/worker.h"
#include "daemon/sched/job.h"

#define FORGIVEN_AFTER_NS (600 * SEC)

enum {
    STRIKES_MAX = 3,
};

static uint64_t program_of(const struct client *client)
{
    const char *tenant = client->tenant->name;

    return hash_bytes(hash_bytes(0, tenant, strlen(tenant)), client->name, strlen(client->name));
}

static unsigned strikes_of(const struct suspect *suspect, uint64_t program)
{
    bool counts =
        suspect->program == program && clock_now() - suspect->struck_ns < FORGIVEN_AFTER_NS;

    return counts ? suspect->strikes : 0;
}

/* The program's entry, or else the one to give it. */
static struct suspect *entry_for(struct suspects *suspects, uint64_t program)
{
    struct suspect *stalest = suspects->known;

    for (size_t i = 0; i < ARRAY_SIZE(suspects->known); i++) {
        if (suspects->known[i].program == program)
            return &suspects->known[i];
        if (suspects->known[i].struck_ns < stalest->struck_ns)
            stalest = &suspects->known[i];
    }
    return stalest;
}

/* One loss is one strike, however many of the program's queues were running. */
static void strike(const struct client *client, int64_t lost_ns)
{
    uint64_t program = program_of(client);
    struct suspect *suspect = entry_for(&client->server->suspects, program);

    if (suspect->program != program || suspect->struck_ns != lost_ns)
        *suspect = (struct suspect){ program, strikes_of(suspect, program) + 1, lost_ns };
}

static bool has_job(const struct queue *queue, bool overdue)
{
    list_for_each (scheduled, &queue->scheduled.jobs, struct arbiter_job, in_queue)
        if (overdue ? job_of(scheduled)->error == -ETIMEDOUT : scheduled->started)
            return true;
    return false;
}

static bool has_overdue_job(const struct worker *worker)
{
    list_for_each (queue, &worker->runner.queues, struct queue, in_runner)
        if (has_job(queue, true))
            return true;
    return false;
}

/* A fault does not say whose kernel it was, so all who were running share the suspicion. */
void suspects_name(struct worker *worker, bool job_may_be_cause, struct reason *fate)
{
    bool overdue = has_overdue_job(worker), strikes = job_may_be_cause && !worker->owner;
    struct client *first = NULL;
    int64_t now = clock_now();
    bool alone = true;

    list_for_each (queue, &worker->runner.queues, struct queue, in_runner) {
        struct client *client = queue->object.client;

        if (!has_job(queue, overdue))
            continue;
        reason_set(fate, "%s%s %s (pid %d) on queue \"%s\"", fate->text,
                   first ? "," : "; it was running", client->name, client->pid, queue->name);
        if (strikes)
            strike(client, now);
        first = first ? first : client;
        alone &= client == first;
    }
    if (strikes && first && alone)
        first->workers_cost++;
}

bool suspects_must_isolate(const struct client *client)
{
    uint64_t program = program_of(client);

    return strikes_of(entry_for(&client->server->suspects, program), program) >= STRIKES_MAX;
}

int suspects_check(const struct client *client, const struct worker *worker, struct reason *why)
{
    if (client->workers_cost < STRIKES_MAX || worker->owner)
        return 0;
    return fail(why, -EPERM,
                "this client's jobs have cost a shared worker %u times; connect again, for a "
                "worker of its own",
                client->workers_cost);
}
