/* The workloads, as sized for a GPU of 132 SMs. */
#include <stdio.h>
#include <string.h>

#include "tests/bench/rows.h"

const struct load urgent_job = {
    .name = "urgent job",
    .launch = { .kernel = "work", .blocks = 264, .threads = 256, .rounds = 3000 },
    .launches = 10,
    .depth = 16,
};

const struct load urgent_upload = {
    .name = "urgent upload",
    .launch.upload_bytes = MIB,
    .launches = 1,
    .depth = 16,
};

const struct load short_load = {
    .name = "short",
    .launch = { .kernel = "work", .blocks = WAVE_BLOCKS, .threads = 256, .rounds = 1500 },
    .depth = 16,
};

const struct load wide_load = {
    .name = "wide",
    .launch = { "sliceable_work", .blocks = 20 * WAVE_BLOCKS, .threads = 256, .rounds = 1500,
                .sliceable = true },
    .depth = 16,
};

const struct load long_load = {
    .name = "long",
    .launch = { .kernel = "work", .blocks = WAVE_BLOCKS, .threads = 256, .rounds = 150000 },
    .launches = 1,
    .depth = 16,
};

const struct load bulk_upload = {
    .name = "bulk upload",
    .launch.upload_bytes = GIB,
    .launches = 1,
    .depth = 4,
};

bool device_is_cpu(void)
{
    return strcmp(bench.device.backend, "cpu") == 0;
}

/* Shrinks a launch for the CPU back end, which would take a second over a GPU-sized kernel. */
static struct launch sized_for_device(struct launch launch)
{
    if (device_is_cpu()) {
        launch.blocks = (uint32_t)divide_up(launch.blocks, 128);
        launch.threads = 1;
        launch.upload_bytes /= 16;
    }
    return launch;
}

/* On the CPU back end only the daemon's user may load a module, so this uses a built-in kernel. */
struct load for_any_user(const struct load *load, const char *name_if_changed)
{
    struct load changed = *load;

    if (device_is_cpu()) {
        changed.name = name_if_changed;
        changed.launch.built_in = true;
    }
    return changed;
}

struct party hosted_party(const struct load *load)
{
    return (struct party){
        .route = &prepared_route,
        .launch = sized_for_device(load->launch),
        .launches = load->launches ? load->launches : bench.neighbour_kernels,
        .depth = load->depth,
    };
}

struct party native_flood(const struct load *load)
{
    return (struct party){
        .route = &native_route,
        .launch = sized_for_device(load->launch),
        .launches = 1,
        .depth = NATIVE_EVENTS,
    };
}

double solo_rate(const struct load *load)
{
    const struct trial trial = {
        .method = measure_solo_rate,
        .subject = bench.native ? native_flood(load) : hosted_party(load),
    };
    struct result solo;
    char name[64];

    snprintf(name, sizeof(name), "%s, solo rate", load->name);
    solo = trial_share(name, &trial);
    return MEASURED(solo, kernels_per_s);
}
