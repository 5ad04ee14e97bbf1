/*
 * Finds MIG instances. CUDA shows a process only one instance, or few, and then hides the whole
 * GPUs too. So NVML lists the instances and the GPUs, and each is probed by a child process that
 * can see nothing else.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/nvml.h"
#include "daemon/backend/cuda/internal.h"

/* An entry of the variable is a GPU's index, or the beginning of a GPU's or an instance's UUID. */
static bool entry_names(const char *entry, size_t length, const struct nvml_unit *unit)
{
    char *end;

    if (length == 0)
        return false;
    if (strtoul(entry, &end, 10) == unit->gpu_index && end == entry + length)
        return true;
    return strncmp(entry, unit->uuid, length) == 0 || strncmp(entry, unit->gpu_uuid, length) == 0;
}

static bool is_visible(const struct nvml_unit *unit)
{
    const char *entry = getenv(CUDA_VISIBILITY_VARIABLE);

    while (entry) {
        size_t length = strcspn(entry, ",");

        if (entry_names(entry, length, unit))
            return true;
        if (!entry[length])
            return false;
        entry += length + 1;
    }
    return true;
}

/* Returns 0 unless there is an instance among the units. */
static size_t list_visible_units(struct nvml_unit units[DEVICES_MAX])
{
    size_t listed = nvml_list_units(units, DEVICES_MAX), count = 0;
    bool has_instance = false;

    for (size_t i = 0; i < listed; i++) {
        if (is_visible(&units[i])) {
            has_instance |= units[i].is_instance;
            units[count++] = units[i];
        }
    }
    return has_instance ? count : 0;
}

static _Noreturn void probe_unit(const struct nvml_unit *unit, struct device_info *result)
{
    struct device_info info = { 0 };

    if (cuda_see_only(unit->uuid, &info.failure) == 0 && cuda_start_driver(&info.failure) == 0)
        cuda_examine(0, &info);
    *result = info;
    _exit(EXIT_SUCCESS);
}

int cuda_probe_mig(struct device_info devices[DEVICES_MAX], struct reason *why)
{
    static struct nvml_unit units[DEVICES_MAX];
    const size_t count = list_visible_units(units), bytes = count * sizeof(*devices);
    pid_t children[DEVICES_MAX];
    struct device_info *results;

    if (count == 0)
        return 0;
    results = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED)
        return fail_no_memory(why);
    for (size_t i = 0; i < count; i++) {
        reason_set(&results[i].failure, "the driver crashed while it described the device");
        if (child_fork(&children[i], SIGKILL, &results[i].failure) == 0 && children[i] == 0)
            probe_unit(&units[i], &results[i]);
    }
    for (size_t i = 0; i < count; i++) {
        child_stop(&children[i], 0);
        devices[i] = results[i];
        devices[i].selected_by_alias = true;
        snprintf(devices[i].alias, sizeof(devices[i].alias), "%.47s", units[i].uuid);
    }
    munmap(results, bytes);
    return (int)count;
}
