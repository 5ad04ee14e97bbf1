/* The native route runs a job as a program without gpuarb would: launches, then a stream sync. */
#include "tests/bench/bench.h"

static struct party self;

static int open_native(const struct party *party, struct reason *why)
{
    const struct native_stream spec = { party->contract.priority > 0, party->native_cus };

    self = *party;
    if (party->under_mps)
        mps_join(spec.urgent);
    return bench.native->open(bench.image, &party->launch, &spec, why);
}

static int launch_job(struct reason *why)
{
    int r = 0;

    for (unsigned i = 0; r == 0 && i < self.launches; i++)
        r = bench.native->launch(why);
    return r;
}

static int run(struct sample *sample, struct reason *why)
{
    int64_t called = clock_now();
    int r = launch_job(why);

    if (r == 0)
        r = bench.native->synchronize(why);
    sample->total_ns = clock_now() - called;
    return r;
}

static int launch_within_depth(uint64_t job, struct progress *progress, struct reason *why)
{
    unsigned event = (unsigned)(job % self.depth);
    int r = 0;

    if (job >= self.depth) {
        r = bench.native->await_event(event, why);
        progress->kernels += self.launches;
        trial_heartbeat();
    }
    if (r == 0)
        r = launch_job(why);
    return r < 0 ? r : bench.native->record_event(event, why);
}

static int pipeline(uint64_t jobs, struct progress *progress, struct reason *why)
{
    int r = 0;

    for (uint64_t job = 0; r == 0 && job < jobs && !progress->stop; job++)
        r = self.depth ? launch_within_depth(job, progress, why) : launch_job(why);
    return r < 0 ? r : bench.native->synchronize(why);
}

const struct route native_route = { .open = open_native, .run = run, .pipeline = pipeline };
