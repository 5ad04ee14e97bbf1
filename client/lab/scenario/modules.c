#include "client/lab/scenario/modules.h"

#include "base/embed.h"
#include "client/ctl/checked.h"

EMBED_MODULE(scenario_ptx, "scenario.ptx");
EMBED_MODULE(scenario_huge_ptx, "scenario_huge.ptx");
EMBED_CODE_OBJECTS(scenario);
EMBED_CODE_OBJECTS(scenario_huge);

int scenario_module_load(const struct instance *instance, bool huge, gpuarb_module *module,
                         struct reason *why)
{
    const char *architecture = instance->context->device.architecture;
    const struct embedded_file *file = huge ? &scenario_huge_ptx : &scenario_ptx;

    *module = (gpuarb_module){ 0 };
    if (run_context_has_backend(instance->context, "cpu"))
        return 0;
    if (run_context_has_backend(instance->context, "hip"))
        file = find_code_object(huge ? scenario_huge_code_objects : scenario_code_objects,
                                architecture);
    if (!file)
        return fail(why, -ENOEXEC, "the built-in workloads were not built for %s", architecture);
    return checked(
        gpuarb_module_load(instance->client, instance->queue, file->data, file->bytes, module),
        why);
}
