#include "client/lab/scenario/run_context.h"

#include <string.h>

#include "client/ctl/checked.h"
#include "client/lab/shared_context.h"

/*
 * The daemon does not report these limits. The first row whose name is a prefix of the device's
 * architecture applies.
 */
static const struct gpu_family {
    const char *architecture;
    int threads_per_cu;
    int warp_size;
} families[] = {
    { "sm_75", 1024, 32 },  { "sm_86", 1536, 32 },  { "sm_87", 1536, 32 }, { "sm_89", 1536, 32 },
    { "sm_11", 1536, 32 },  { "sm_12", 1536, 32 },  { "sm_", 2048, 32 },   { "gfx900", 2560, 64 },
    { "gfx906", 2560, 64 }, { "gfx908", 2560, 64 }, { "gfx9", 2048, 64 },  { "gfx", 1024, 32 },
    { "", 1024, 1 },
};

bool run_context_has_backend(const struct run_context *context, const char *name)
{
    return strcmp(context->device.backend, name) == 0;
}

int run_context_connect(const struct run_context *context, gpuarb_client **client,
                        struct reason *why)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = context->socket, .name = "scenario",
                    .context = shared_context_name());

    return checked(gpuarb_connect(&options, client), why);
}

int run_context_query_device(struct run_context *context, struct reason *why)
{
    const struct gpu_family *family = families;
    gpuarb_client *client;
    int r = run_context_connect(context, &client, why);

    if (r < 0)
        return r;
    context->device.size = sizeof(context->device);
    r = checked(gpuarb_device_get(client, (uint32_t)context->config->device, &context->device),
                why);
    gpuarb_disconnect(client);
    if (r < 0)
        return fail_in(why, r, "\"gpu_device_id\"");
    while (strncmp(context->device.architecture, family->architecture,
                   strlen(family->architecture)) != 0)
        family++;
    context->threads_per_cu = family->threads_per_cu;
    context->warp_size = family->warp_size;
    return 0;
}
