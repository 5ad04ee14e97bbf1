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

void hip_name_gpu(const char *digits, const char *pci_address, char *text, size_t size)
{
    const char *function = strchrnul(pci_address, '.');

    snprintf(text, size, "GPU-%.*s%s", *digits ? 16 : (int)(function - pci_address),
             *digits ? digits : pci_address, strcmp(function, ".0") == 0 ? "" : function);
}

bool hip_uuid_format(hip_error (*get_uuid)(struct hip_uuid *uuid, int device),
                     hip_error (*get_pci_address)(char *address, int size, int device), int device,
                     char *text, size_t size)
{
    struct hip_uuid uuid;
    char address[24];

    if (get_pci_address(address, sizeof(address), device) != HIP_OK)
        return false;
    if (get_uuid(&uuid, device) != HIP_OK || memchr(uuid.digits, '\0', sizeof(uuid.digits)))
        uuid.digits[0] = '\0';
    hip_name_gpu(uuid.digits, address, text, size);
    return true;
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
