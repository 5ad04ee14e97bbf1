/* A private NVIDIA MPS, for the trials that compare with it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

static char folder[] = "/tmp/gpuarb-bench-mps.XXXXXX";
static bool tried, running;

static int run_script(const char *script, struct reason *why)
{
    char line[256];

    snprintf(line, sizeof(line), "export CUDA_MPS_PIPE_DIRECTORY=$0 CUDA_MPS_LOG_DIRECTORY=$0; %s",
             script);
    return tool_run((const char *[]){ "sh", "-c", line, folder, NULL }, NULL, why);
}

const char *mps_start(void)
{
    struct reason why;

    if (!tried && strcmp(bench.device.backend, "cuda") == 0 && mkdtemp(folder)) {
        running = run_script("nvidia-cuda-mps-control -d || { rm -r \"$0\"; false; }", &why) == 0;
        if (!running)
            report_skip("the comparison with MPS, which does not start");
    }
    tried = true;
    return running ? folder : NULL;
}

void mps_join(bool urgent)
{
    setenv("CUDA_MPS_PIPE_DIRECTORY", folder, 1);
    setenv("CUDA_MPS_CLIENT_PRIORITY", urgent ? "0" : "1", 1);
}

/* A client that cannot reach MPS runs without it, and says nothing. */
bool mps_has_served(void)
{
    struct reason why;

    if (run_script("echo get_server_list | nvidia-cuda-mps-control | grep '[0-9]'", &why) == 0)
        return true;
    reason_set(&why, "no MPS server ran");
    report_failure("MPS", &why);
    return false;
}

void mps_stop(void)
{
    struct reason why;

    if (running && run_script("echo quit | nvidia-cuda-mps-control && rm -r \"$0\"", &why) < 0)
        fprintf(stderr, "gpuarb-bench: MPS did not stop; its pipes are in %s\n", folder);
}
