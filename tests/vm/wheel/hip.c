/*
 * A double of the HIP in a PyTorch wheel, with only what the gate calls. It has the first GPU of
 * tests/hip/chips/partitions, on which all work ends at once. AMD's own runtime compiles kernels
 * with LLVM when it starts, which is too slow for an emulated machine.
 */
#include <stdio.h>
#include <string.h>

#include "base/hip_abi.h"
#include "client/common/gpu_runtime.h"

#define DECLARE(name, parameters) hip_error name parameters;
HIP_STREAM_FUNCTIONS(DECLARE)
int hipGetStreamDeviceId(hip_stream stream);
hip_error hipGraphLaunch(void *graph, hip_stream stream);

#define SUCCEEDS(name, parameters, effect)                                                         \
    hip_error name parameters                                                                      \
    {                                                                                              \
        return (effect), HIP_OK;                                                                   \
    }

/* clang-format off */
SUCCEEDS(hipGetDevice, (int *device), *device = 0)
SUCCEEDS(hipSetDevice, (int device), (void)0)
SUCCEEDS(hipGetLastError, (void), (void)0)
SUCCEEDS(hipPeekAtLastError, (void), (void)0)
SUCCEEDS(hipDeviceGetPCIBusId, (char *address, int size, int device),
    snprintf(address, (size_t)size, "0000:03:00.0"))
SUCCEEDS(hipDeviceGetUuid, (struct hip_uuid *uuid, int device),
    memcpy(uuid->digits, "57a2d1257a2d1257", sizeof(uuid->digits)))
SUCCEEDS(hipStreamIsCapturing, (hip_stream stream, unsigned *status), *status = 0)
SUCCEEDS(hipStreamQuery, (hip_stream stream), (void)0)
SUCCEEDS(hipEventCreateWithFlags, (hip_event *event, unsigned flags), *event = (hip_event)event)
SUCCEEDS(hipEventDestroy, (hip_event event), (void)0)
SUCCEEDS(hipEventRecord, (hip_event event, hip_stream stream), (void)0)
SUCCEEDS(hipEventQuery, (hip_event event), (void)0)
SUCCEEDS(hipEventElapsedTime, (float *ms, hip_event from, hip_event to), *ms = 0)
SUCCEEDS(hipThreadExchangeStreamCaptureMode, (unsigned *mode), (void)0)
SUCCEEDS(hipGraphLaunch, (void *graph, hip_stream stream), (void)0)
/* clang-format on */

int hipGetStreamDeviceId(hip_stream stream)
{
    return 0;
}
