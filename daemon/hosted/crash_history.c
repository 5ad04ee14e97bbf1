#include "daemon/hosted/crash_history.h"

#include "base/hash.h"
#include "daemon/sched/job.h"

#define FORGOTTEN_AFTER_NS (600 * SEC)

enum {
    CRASHES_MAX = 3,
};

static uint64_t program_of(const struct client *client)
{
    const char *tenant = client->tenant->name;

    return hash_bytes(hash_bytes(0, tenant, strlen(tenant)), client->name, strlen(client->name));
}

static unsigned crashes_of(const struct crash_record *record, uint64_t program)
{
    bool counts =
        record->program == program && clock_now() - record->crashed_ns < FORGOTTEN_AFTER_NS;

    return counts ? record->crashes : 0;
}

/* Returns the program's record, or else the oldest record, which the caller may replace. */
static struct crash_record *entry_for(struct crash_history *crash_history, uint64_t program)
{
    struct crash_record *stalest = crash_history->records;

    for (size_t i = 0; i < ARRAY_SIZE(crash_history->records); i++) {
        if (crash_history->records[i].program == program)
            return &crash_history->records[i];
        if (crash_history->records[i].crashed_ns < stalest->crashed_ns)
            stalest = &crash_history->records[i];
    }
    return stalest;
}

/* One worker's death counts once against a program, however many of its queues were running. */
static void count_crash(const struct client *client, int64_t lost_ns)
{
    uint64_t program = program_of(client);
    struct crash_record *record = entry_for(client->daemon->crash_history, program);

    if (record->program != program || record->crashed_ns != lost_ns)
        *record = (struct crash_record){ program, crashes_of(record, program) + 1, lost_ns };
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

/* A GPU fault does not identify its kernel, so it counts against every program that was running. */
void crash_history_add(struct worker *worker, bool job_may_be_cause, struct reason *exit_reason)
{
    bool overdue = has_overdue_job(worker), crashes = job_may_be_cause && !worker->owner;
    struct client *first = NULL;
    int64_t now = clock_now();
    bool alone = true;

    list_for_each (queue, &worker->runner.queues, struct queue, in_runner) {
        struct client *client = queue->object.client;

        if (!has_job(queue, overdue))
            continue;
        reason_set(exit_reason, "%s%s %s (pid %d) on queue \"%s\"", exit_reason->text,
                   first ? "," : "; it was running", client->name, client->pid, queue->name);
        if (crashes)
            count_crash(client, now);
        first = first ? first : client;
        alone &= client == first;
    }
    if (crashes && first && alone)
        first->workers_crashed++;
}

bool crash_history_must_isolate(const struct client *client)
{
    uint64_t program = program_of(client);

    return crashes_of(entry_for(client->daemon->crash_history, program), program) >= CRASHES_MAX;
}

int crash_history_check(const struct client *client, const struct worker *worker,
                        struct reason *why)
{
    if (client->workers_crashed < CRASHES_MAX || worker->owner)
        return 0;
    return fail(why, -EPERM,
                "this client's jobs have cost a shared worker %u times; connect again, for a "
                "worker of its own",
                client->workers_crashed);
}
