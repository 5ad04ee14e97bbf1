/* Failures that a test asks for. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tests/gate/double_internal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char function[64];
    long calls_left;
    CUresult result;
} planned;

void double_fail(const char *function, long nth, CUresult result)
{
    pthread_mutex_lock(&lock);
    snprintf(planned.function, sizeof(planned.function), "%s", function);
    planned.calls_left = nth;
    planned.result = result;
    pthread_mutex_unlock(&lock);
}

static _Atomic CUdevice failed_device = -1;

void double_fail_contexts(CUdevice device)
{
    failed_device = device;
}

static bool context_has_failed(void)
{
    CUdevice device;

    return failed_device >= 0 && cuCtxGetDevice(&device) == CUDA_SUCCESS && device == failed_device;
}

__attribute__((constructor)) static void read_plan(void)
{
    const char *function = getenv("DOUBLE_FAIL");

    if (function)
        double_fail(function, double_setting("DOUBLE_FAIL_CALL", 1),
                    (CUresult)double_setting("DOUBLE_FAIL_RESULT", CUDA_ERROR_OUT_OF_MEMORY));
}

CUresult double_planned_failure(const char *symbol)
{
    size_t length = strcspn(symbol, "_");
    CUresult result = CUDA_SUCCESS;

    if (context_has_failed())
        return DOUBLE_ILLEGAL_ADDRESS;
    pthread_mutex_lock(&lock);
    if (strncmp(planned.function, symbol, length) == 0 && !planned.function[length] &&
        planned.calls_left > 0 && --planned.calls_left == 0)
        result = planned.result;
    pthread_mutex_unlock(&lock);
    if (result == DOUBLE_STOP)
        raise(SIGSTOP);
    else if (result == DOUBLE_SLOW)
        sleep_until(clock_now() + 2100 * MSEC);
    else
        return result;
    return CUDA_SUCCESS;
}
