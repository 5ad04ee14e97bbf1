#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/backend/hip/hip.h"
#include "daemon/backend/hip/image.h"
#include "daemon/kernels/embed.h"

struct hip_loaded_module {
    struct module module;
    struct hip_image image; /* HIP keeps pointers into the image */
    hip_module handle;
};

static int load_image(struct hip_loaded_module *loaded, const void *data, size_t bytes,
                      struct reason *why)
{
    struct hip_metadata *metadata = &loaded->image.metadata;
    hip_module handle;
    int r = hip_image_read(data, bytes, hip_device.properties.target, &hip_device.traits,
                           &loaded->image, why);

    if (r == 0)
        r = hip_call(why, hipModuleLoadData, &handle, loaded->image.code);
    if (r == 0)
        loaded->handle = handle;
    for (size_t i = 0; r == 0 && i < metadata->kernel_count; i++) {
        struct kernel *kernel = &metadata->kernels[i];
        hip_function function = NULL;

        r = hip_call(why, hipModuleGetFunction, &function, handle, kernel->name);
        if (r < 0)
            reason_prefix(why, "kernel %s", text_quote(kernel->name).text);
        kernel->function = function;
    }
    loaded->module = (struct module){ metadata->kernels, metadata->kernel_count };
    return r == -EIO ? -ENOEXEC : r;
}

int hip_check_builtin(const struct hip_device *device, struct reason *why)
{
    const char *target = device->properties.target;
    char chip[32];
    struct hip_image image;

    if (hip_image_read(builtin_hipfb.data, builtin_hipfb.bytes, target, &device->traits, &image,
                       why) == 0) {
        hip_image_clear(&image);
        return 0;
    }
    snprintf(chip, sizeof(chip), "%.*s", (int)strcspn(target, ":"), target);
    return fail(why, -ENOEXEC,
                "this gpuarbd has no built-in kernels for %s%s: "
                "rebuild it with `make MORE_AMD_TARGETS=%s AMD_CLANG=PATH`, giving a clang that "
                "knows the chip, such as ROCm's",
                chip, device->traits.loads_generic_code ? "" : " on HIP before 6.4", chip);
}

/* A device without built-in kernels gets an empty module, and can still run clients' kernels. */
static int load_builtin(struct hip_loaded_module *loaded, struct reason *why)
{
    if (hip_check_builtin(&hip_device, &(struct reason){ "" }) < 0)
        return 0;
    return load_image(loaded, builtin_hipfb.data, builtin_hipfb.bytes, why);
}

int hip_module_load(const void *image, size_t bytes, struct module **module, struct reason *why)
{
    struct hip_loaded_module *loaded = calloc(1, sizeof(*loaded));
    int r;

    if (!loaded)
        return fail_no_memory(why);
    r = image ? load_image(loaded, image, bytes, why) : load_builtin(loaded, why);
    if (r < 0) {
        hip_module_unload(&loaded->module);
        return r;
    }
    *module = &loaded->module;
    return 0;
}

/* HIP does not wait for the module's kernels, but gpuarbd keeps a module while any job uses it. */
void hip_module_unload(struct module *module)
{
    struct hip_loaded_module *loaded = container_of(module, struct hip_loaded_module, module);

    if (loaded->handle)
        hip.hipModuleUnload(loaded->handle);
    hip_image_clear(&loaded->image);
    free(loaded);
}
