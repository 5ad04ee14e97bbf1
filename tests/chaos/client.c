#include "tests/chaos/client.h"

#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "tests/integration/leasing.h"

#define UNWRITTEN UINT32_MAX

enum {
    BATCH_MAX = 12,
    BATCHES_PER_CONNECTION = 6,
};

struct chaos_client {
    struct shared_state *shared;
    enum role role;
    uint64_t random;
    bool clean; /* this batch has met no failure */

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

static uint64_t pick(struct chaos_client *self, uint64_t limit)
{
    return random_below(&self->random, limit);
}

static void require(bool condition, const char *otherwise)
{
    if (condition)
        return;
    fprintf(stderr, "client %d: %s (last error: %s)\n", getpid(), otherwise, gpuarb_error());
    _exit(1);
}

/*
 * Returns whether a call succeeded, and exits unless an injected fault can explain its error. The
 * library reports a duplicate receipt as a broken connection, so the reason is checked too.
 */
static bool works(struct chaos_client *self, int result)
{
    static const int excusable[] = {
        -EPIPE, -ENOMEM, -EMFILE, -EIO, -ENOENT, -ECONNREFUSED, -ENOEXEC, -ETIME, -EPERM,
    };
    bool excused = result == 0;

    for (size_t i = 0; i < ARRAY_SIZE(excusable); i++)
        excused |= result == excusable[i];
    require(excused, "a call failed for a reason that no injected fault explains");
    require(result == 0 || !strstr(gpuarb_error(), "not pending"), "a receipt came twice");
    self->clean &= result == 0;
    return result == 0;
}

static bool set_up_hosted(struct chaos_client *self)
{
    gpuarb_client *client = self->client;
    gpuarb_buffer memory;

    return works(self, gpuarb_queue_open(client, CONTRACT(.priority = -(int32_t)pick(self, 3)),
                                         &self->hosted, NULL)) &&
           works(self, gpuarb_module_load_file(client, self->hosted, self->shared->module,
                                               &self->module)) &&
           works(self, gpuarb_device_alloc(client, self->hosted, MIB, &memory)) &&
           works(self, gpuarb_host_alloc(client, self->hosted, 4 * KIB, &self->log_buffer,
                                         (void **)&self->log)) &&
           (self->role == ROLE_SUBMITTER ||
            works(self, gpuarb_prepare(client, self->hosted, STEPS(APPEND(self, 0), NOOP),
                                       &self->prepared)));
}

static bool set_up(struct chaos_client *self)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = self->shared->socket,
                                                .flags = pick(self, 3) ? 0 : GPUARB_ISOLATED);

    return works(self, gpuarb_connect(&options, &self->client)) &&
           (self->role == ROLE_LEASE_CLIENT || set_up_hosted(self)) &&
           (self->role < ROLE_LEASE_CLIENT ||
            works(self,
                  gpuarb_queue_open(self->client, LEASED(.priority = 1 - (int32_t)pick(self, 3)),
                                    &self->leased, NULL)));
}

static int take_lease(struct chaos_client *self, gpuarb_job *job)
{
    int r = gpuarb_lease_begin(self->client, self->leased, NULL, pick(self, 8) ? GPUARB_FOREVER : 0,
                               job);

    if (r == 0) {
        sleep_until(clock_now() + (int64_t)pick(self, 500) * USEC);
        require(gpuarb_lease_end(self->client, *job) == 0, "an open lease would not end");
    }
    return r;
}

static int send_job(struct chaos_client *self, enum role way, gpuarb_job *job)
{
    uint32_t tag = self->count;
    struct gpuarb_patch patch = { .arg = 1, .value = &tag, .value_bytes = sizeof(tag) };
    struct gpuarb_job_options options = GPUARB_INIT(
        gpuarb_job_options, .after = &self->jobs[0].number, .after_count = tag && !pick(self, 4));

    if (way == ROLE_LEASE_CLIENT)
        return take_lease(self, job);
    if (way == ROLE_SUBMITTER)
        return gpuarb_submit(self->client, self->hosted, STEPS(NOOP, APPEND(self, tag)), &options,
                             job);
    options.patches = &patch;
    options.patch_count = 1;
    return gpuarb_start(self->client, self->prepared, &options, job);
}

static void send_batch(struct chaos_client *self)
{
    self->count = 0;
    for (uint64_t left = 1 + pick(self, BATCH_MAX); left; left--) {
        enum role way = self->role == ROLE_MIXED ? (enum role)pick(self, ROLE_MIXED) : self->role;
        gpuarb_job job;
        int r = send_job(self, way, &job);

        /* A failed allocation can make the daemon forget how an earlier job ended. */
        if ((r == -ETIMEDOUT && way == ROLE_LEASE_CLIENT) || r == -ESTALE || !works(self, r))
            continue;
        self->jobs[self->count].number = job;
        self->jobs[self->count].hosted = way != ROLE_LEASE_CLIENT;
        self->jobs[self->count++].outcome = 0;
        if (!pick(self, 16))
            works(self, gpuarb_cancel(self->client, job));
    }
}

/* Returns false if the connection has ended. */
static bool collect_receipts(struct chaos_client *self)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = 0;

    for (uint32_t i = 0; i < self->count; i++) {
        r = gpuarb_wait(self->client, self->jobs[i].number, GPUARB_FOREVER, &receipt);
        require(r == 0 || r == -EPIPE, "a job has no receipt");
        if (!works(self, r))
            continue;
        self->jobs[i].outcome = receipt.outcome;
        self->clean &= receipt.outcome != GPUARB_FAILED;
        self->shared->clients[self->role].receipts++;
    }
    r = gpuarb_wait(self->client, GPUARB_ANY_JOB, 0, &receipt);
    require(r != 0, "a receipt came for a job that was refused");
    return r == -ETIMEDOUT || works(self, r);
}

static void check_log(struct chaos_client *self)
{
    unsigned runs[BATCH_MAX] = { 0 };

    for (uint32_t i = 1; i <= self->log[0]; i++) {
        uint32_t tag = self->log[i];

        if (tag == UNWRITTEN) /* the worker was killed between counting the entry and writing it */
            continue;
        require(tag < self->count && self->jobs[tag].hosted, "a job ran that was refused");
        require(runs[tag]++ == 0, "a job ran twice");
    }
    for (uint32_t tag = 0; tag < self->count; tag++)
        require(!self->jobs[tag].hosted || self->jobs[tag].outcome != GPUARB_OK || runs[tag],
                "a job that is ok never ran");
}

static bool run_batch(struct chaos_client *self)
{
    for (uint32_t i = 0; self->log && i <= BATCH_MAX; i++)
        self->log[i] = i ? UNWRITTEN : 0;
    send_batch(self);
    if (!collect_receipts(self))
        return false;
    if (self->log)
        check_log(self);
    return true;
}

static void end_batch(struct chaos_client *self)
{
    self->shared->clients[self->role].clean_batches += self->clean;
    self->shared->clients[self->role].batches++;
    self->clean = true;
    sleep_until(clock_now() + (int64_t)pick(self, 2000) * USEC);
}

int client_main(struct shared_state *shared, enum role role, uint64_t seed)
{
    size_t descriptors = count_descriptors(getpid());

    injection = &shared->injection;
    while (!shared->over) {
        struct chaos_client self = { .shared = shared, .role = role, .clean = true };
        bool connected;

        self.random = seed = hash_mix(seed, role);
        connected = set_up(&self);
        for (int i = 0; i < BATCHES_PER_CONNECTION && connected; i++) {
            connected = run_batch(&self);
            end_batch(&self);
        }
        gpuarb_disconnect(self.client);
        self.clean = false;
        end_batch(&self);
    }
    injection = NULL;
    require(count_descriptors(getpid()) == descriptors, "the library leaked a descriptor");
    return 0;
}
