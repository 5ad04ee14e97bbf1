#include "tests/chaos/actor.h"

#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/integration/leasing.h"

#define UNWRITTEN UINT32_MAX

enum {
    BATCH_MAX = 12,
    BATCHES_PER_CONNECTION = 6,
};

struct actor {
    struct stage *stage;
    enum role role;
    uint64_t random;
    bool flawless; /* this batch has met no failure */

    gpuarb_client *client;
    gpuarb_queue hosted, leased;
    gpuarb_module module;
    gpuarb_buffer log_buffer;
    volatile uint32_t *log;
    gpuarb_prepared prepared;

    /* A job's tag is its index. */
    struct {
        gpuarb_job number;
        bool hosted;
        uint32_t outcome;
    } jobs[BATCH_MAX];
    uint32_t count;
};

static uint64_t pick(struct actor *actor, uint64_t limit)
{
    return random_below(&actor->random, limit);
}

static void insist(bool promise, const char *otherwise)
{
    if (promise)
        return;
    fprintf(stderr, "actor %d: %s (last error: %s)\n", getpid(), otherwise, gpuarb_error());
    _exit(1);
}

/* The library takes a doubled receipt for a broken connection, and says so. */
static bool works(struct actor *actor, int result)
{
    static const int excusable[] = {
        -EPIPE, -ENOMEM, -EMFILE, -EIO, -ENOENT, -ECONNREFUSED, -ENOEXEC, -ETIME, -EPERM,
    };
    bool excused = result == 0;

    for (size_t i = 0; i < ARRAY_SIZE(excusable); i++)
        excused |= result == excusable[i];
    insist(excused, "a call failed for a reason that no blow explains");
    insist(result == 0 || !strstr(gpuarb_error(), "not pending"), "a receipt came twice");
    actor->flawless &= result == 0;
    return result == 0;
}

static bool set_up_hosted(struct actor *actor)
{
    gpuarb_client *client = actor->client;
    gpuarb_buffer memory;

    return works(actor, gpuarb_queue_open(client, CONTRACT(.priority = -(int32_t)pick(actor, 3)),
                                          &actor->hosted, NULL)) &&
           works(actor, gpuarb_module_load_file(client, actor->hosted, actor->stage->module,
                                                &actor->module)) &&
           works(actor, gpuarb_device_alloc(client, actor->hosted, MIB, &memory)) &&
           works(actor, gpuarb_host_alloc(client, actor->hosted, 4 * KIB, &actor->log_buffer,
                                          (void **)&actor->log)) &&
           (actor->role == ROLE_SUBMITTER ||
            works(actor, gpuarb_prepare(client, actor->hosted, STEPS(APPEND(actor, 0), NOOP),
                                        &actor->prepared)));
}

static bool set_up(struct actor *actor)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = actor->stage->socket,
                                                .flags = pick(actor, 3) ? 0 : GPUARB_ISOLATED);

    return works(actor, gpuarb_connect(&options, &actor->client)) &&
           (actor->role == ROLE_LEASE_CLIENT || set_up_hosted(actor)) &&
           (actor->role < ROLE_LEASE_CLIENT ||
            works(actor,
                  gpuarb_queue_open(actor->client, LEASED(.priority = 1 - (int32_t)pick(actor, 3)),
                                    &actor->leased, NULL)));
}

static int take_lease(struct actor *actor, gpuarb_job *job)
{
    int r = gpuarb_lease_begin(actor->client, actor->leased, NULL,
                               pick(actor, 8) ? GPUARB_FOREVER : 0, job);

    if (r == 0) {
        sleep_until(clock_now() + (int64_t)pick(actor, 500) * USEC);
        insist(gpuarb_lease_end(actor->client, *job) == 0, "an open lease would not end");
    }
    return r;
}

static int send_job(struct actor *actor, enum role way, gpuarb_job *job)
{
    uint32_t tag = actor->count;
    struct gpuarb_patch patch = { .arg = 1, .value = &tag, .value_bytes = sizeof(tag) };
    struct gpuarb_job_options options = GPUARB_INIT(
        gpuarb_job_options, .after = &actor->jobs[0].number, .after_count = tag && !pick(actor, 4));

    if (way == ROLE_LEASE_CLIENT)
        return take_lease(actor, job);
    if (way == ROLE_SUBMITTER)
        return gpuarb_submit(actor->client, actor->hosted, STEPS(NOOP, APPEND(actor, tag)),
                             &options, job);
    options.patches = &patch;
    options.patch_count = 1;
    return gpuarb_start(actor->client, actor->prepared, &options, job);
}

static void send_batch(struct actor *actor)
{
    actor->count = 0;
    for (uint64_t left = 1 + pick(actor, BATCH_MAX); left; left--) {
        enum role way =
            actor->role == ROLE_MIXED ? (enum role)pick(actor, ROLE_MIXED) : actor->role;
        gpuarb_job job;
        int r = send_job(actor, way, &job);

        /* A shortage can make the daemon forget how an earlier job ended. */
        if ((r == -ETIMEDOUT && way == ROLE_LEASE_CLIENT) || r == -ESTALE || !works(actor, r))
            continue;
        actor->jobs[actor->count].number = job;
        actor->jobs[actor->count].hosted = way != ROLE_LEASE_CLIENT;
        actor->jobs[actor->count++].outcome = 0;
        if (!pick(actor, 16))
            works(actor, gpuarb_cancel(actor->client, job));
    }
}

/* False if the connection has ended. */
static bool collect_receipts(struct actor *actor)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = 0;

    for (uint32_t i = 0; i < actor->count; i++) {
        r = gpuarb_wait(actor->client, actor->jobs[i].number, GPUARB_FOREVER, &receipt);
        insist(r == 0 || r == -EPIPE, "a job has no receipt");
        if (!works(actor, r))
            continue;
        actor->jobs[i].outcome = receipt.outcome;
        actor->flawless &= receipt.outcome != GPUARB_FAILED;
        actor->stage->actors[actor->role].receipts++;
    }
    r = gpuarb_wait(actor->client, GPUARB_ANY_JOB, 0, &receipt);
    insist(r != 0, "a receipt came for a job that was refused");
    return r == -ETIMEDOUT || works(actor, r);
}

static void check_log(struct actor *actor)
{
    unsigned runs[BATCH_MAX] = { 0 };

    for (uint32_t i = 1; i <= actor->log[0]; i++) {
        uint32_t tag = actor->log[i];

        if (tag == UNWRITTEN) /* its worker was killed between counting it and writing it */
            continue;
        insist(tag < actor->count && actor->jobs[tag].hosted, "a job ran that was refused");
        insist(runs[tag]++ == 0, "a job ran twice");
    }
    for (uint32_t tag = 0; tag < actor->count; tag++)
        insist(!actor->jobs[tag].hosted || actor->jobs[tag].outcome != GPUARB_OK || runs[tag],
               "a job that is ok never ran");
}

static bool run_batch(struct actor *actor)
{
    for (uint32_t i = 0; actor->log && i <= BATCH_MAX; i++)
        actor->log[i] = i ? UNWRITTEN : 0;
    send_batch(actor);
    if (!collect_receipts(actor))
        return false;
    if (actor->log)
        check_log(actor);
    return true;
}

static void end_batch(struct actor *actor)
{
    actor->stage->actors[actor->role].flawless_batches += actor->flawless;
    actor->stage->actors[actor->role].batches++;
    actor->flawless = true;
    sleep_until(clock_now() + (int64_t)pick(actor, 2000) * USEC);
}

int actor_play(struct stage *stage, enum role role, uint64_t seed)
{
    size_t descriptors = count_descriptors(getpid());

    shortage = &stage->shortage;
    while (!stage->over) {
        struct actor actor = { .stage = stage, .role = role, .flawless = true };
        bool connected;

        actor.random = seed = hash_mix(seed, role);
        connected = set_up(&actor);
        for (int i = 0; i < BATCHES_PER_CONNECTION && connected; i++) {
            connected = run_batch(&actor);
            end_batch(&actor);
        }
        gpuarb_disconnect(actor.client);
        actor.flawless = false;
        end_batch(&actor);
    }
    shortage = NULL;
    insist(count_descriptors(getpid()) == descriptors, "the library leaked a descriptor");
    return 0;
}
