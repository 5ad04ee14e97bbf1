/*
 * Runs a private NVIDIA MPS for the trials that compare with it, and only during those trials: even
 * an idle MPS server has a GPU context, which would change gpuarbd's behaviour.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

#define STOP_TIMEOUT_NS (45 * SEC)

static struct helper script;
static char folder[64];

const char *mps_start(void)
{
    static bool unavailable;
    char path[PATH_MAX];
    struct reason why;

    if (unavailable || strcmp(bench.device.backend, "cuda") != 0)
        return NULL;
    snprintf(path, sizeof(path), "%s/bench/mps.sh", bench.build);
    if (helper_start(&script, (const char *[]){ "sh", path, NULL }, &why) == 0 &&
        helper_receive(&script, folder, sizeof(folder), &why) == 0)
        return folder;
    helper_stop(&script, STOP_TIMEOUT_NS);
    report_skip("the comparison with MPS, which does not start");
    unavailable = true;
    return NULL;
}

void mps_join(bool urgent)
{
    setenv("CUDA_MPS_PIPE_DIRECTORY", folder, 1);
    setenv("CUDA_MPS_CLIENT_PRIORITY", urgent ? "0" : "1", 1);
}

/* A CUDA program that cannot reach MPS silently runs without it, so check that a server ran. */
bool mps_has_served(void)
{
    char servers[128];
    struct reason why;
    int r = helper_send(&script, "servers\n", &why);

    if (r == 0)
        r = helper_receive(&script, servers, sizeof(servers), &why);
    if (r == 0 && !servers[0])
        r = fail(&why, -ESRCH, "no MPS server ran");
    if (r < 0)
        report_failure("MPS", &why);
    return r == 0;
}

void mps_stop(void)
{
    struct reason why;

    if (helper_stop(&script, STOP_TIMEOUT_NS) == 0)
        return;
    reason_set(&why, "it did not stop, and may disturb later trials; its pipes are in %s", folder);
    report_failure("MPS", &why);
}
