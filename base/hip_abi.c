#include "base/hip_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dl.h"

#define FUNCTION(name, parameters) { #name, offsetof(struct hip_api, name), false },

struct hip_api hip;

int hip_result(hip_error error, const char *call, struct reason *why)
{
    if (error == HIP_OK)
        return 0;
    if (error == HIP_OUT_OF_MEMORY)
        return fail(why, -ENOMEM, "the device is out of memory (%s)", call);
    return fail(why, -EIO, "%s failed with %s", call, hip.hipGetErrorName(error));
}

void hip_uuid_format(hip_error (*get_uuid)(struct hip_uuid *uuid, int device), int device,
                     const struct hip_properties *properties, char *text, size_t size)
{
    struct hip_uuid uuid;

    if (get_uuid(&uuid, device) == HIP_OK &&
        strnlen(uuid.digits, sizeof(uuid.digits)) == sizeof(uuid.digits))
        snprintf(text, size, "GPU-%.16s", uuid.digits);
    else
        snprintf(text, size, "GPU-%04x:%02x:%02x", (unsigned)properties->pci_domain,
                 (unsigned)properties->pci_bus, (unsigned)properties->pci_device);
}

int hip_load(struct reason *why)
{
    static const struct dl_function functions[] = {
        { "hipGetErrorName", offsetof(struct hip_api, hipGetErrorName), false },
        HIP_FUNCTIONS(FUNCTION)
    };
    static const char *const usual[] = {
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "/opt/rocm/lib/libamdhip64.so.7",
        "/opt/rocm/lib/libamdhip64.so.6",
        "libamdhip64.so.5",
        "/opt/rocm/lib/libamdhip64.so.5",
        NULL,
    };
    const char *const named[] = { secure_getenv("GPUARB_HIP_LIBRARY"), NULL };
    const bool is_named = named[0] && *named[0];
    int r = dl_load(is_named ? named : usual, functions, ARRAY_SIZE(functions), &hip, why);

    if (r == -ENOENT)
        return fail_in(why, r, "cannot load %s",
                       is_named ? "$GPUARB_HIP_LIBRARY" : "libamdhip64.so.7, .6 or .5");
    if (r < 0)
        return fail_in(why, r, "HIP 5.2 or later is needed");
    if (hip.hipRuntimeGetVersion(&hip.version) != HIP_OK)
        return fail(why, -EIO, "HIP does not give its version");
    return 0;
}
