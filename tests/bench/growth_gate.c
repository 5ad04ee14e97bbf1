/* The work of the growth row that loads the gate. It always runs on the CUDA driver's double. */
#include <stdlib.h>

#include "tests/bench/growth.h"

/* An open queue of a higher priority makes the gate pace every launch. */
static int open_rival(struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "rival", .flags = GPUARB_LEASED);
    gpuarb_client *client;
    gpuarb_queue queue;
    int r = gpuarb_connect(&options, &client);

    if (r == 0)
        r = gpuarb_queue_open(client, &contract, &queue, NULL);
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

int launch_on_streams(unsigned size, struct cost *cost, struct reason *why)
{
    char folder[PATH_MAX], daemon[PATH_MAX], program[PATH_MAX], streams[16];
    const char *arguments[] = { "run", "--socket", bench.socket, "--strict", "--priority",
                                "-1",  "--",       program,      streams,    NULL };
    int r;

    snprintf(folder, sizeof(folder), "%s/tests/gate", bench.build);
    snprintf(daemon, sizeof(daemon), "%s/bin/gpuarbd", bench.build);
    snprintf(program, sizeof(program), "%s/bench/many-streams", bench.build);
    snprintf(streams, sizeof(streams), "%u", size);
    setenv("LD_LIBRARY_PATH", folder, true);
    setenv("CUDA_MPS_PIPE_DIRECTORY", folder, true); /* a folder with no MPS server */
    r = daemon_start(daemon, "cuda", why);
    if (r == 0)
        r = open_rival(why);
    if (r == 0)
        r = growth_run_ctl(arguments, NULL, cost, why);
    daemon_stop();
    return r;
}
