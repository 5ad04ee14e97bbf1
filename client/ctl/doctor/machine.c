#include "client/ctl/doctor/machine.h"

#include <glob.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/attribute.h"
#include "client/common/mps.h"
#include "client/ctl/doctor/anonymous.h"

/* Writes the text's first line, or null if there is none. */
static void put_line(struct json_writer *json, const char *key, const char *text)
{
    char line[256];

    snprintf(line, sizeof(line), "%.*s", text ? (int)strcspn(text, "\n\"") : 0, text ? text : "");
    json_put_string(json, key, *line ? anonymous_copy(line).text : NULL);
}

static void put_file(struct json_writer *json, const char *key, const char *folder,
                     const char *name)
{
    char text[256];

    put_line(json, key, attribute_read(text, sizeof(text), "%s/%s", folder, name));
}

static void put_field(struct json_writer *json, const char *key, const char *path,
                      const char *start)
{
    char text[4096];

    put_line(json, key, attribute_find(attribute_read(text, sizeof(text), "%s", path), start));
}

static void put_versions(struct json_writer *json)
{
    put_field(json, "distribution", "/etc/os-release", "PRETTY_NAME=\"");
    put_line(json, "glibc", gnu_get_libc_version());
    put_line(json, "compiler", __VERSION__);
    put_file(json, "nvidia_driver", "/sys/module/nvidia", "version");
    put_file(json, "jetson_linux", "/etc", "nv_tegra_release");
    put_file(json, "amdgpu_driver", "/sys/module/amdgpu", "version");
    put_file(json, "amdgpu_sched_policy", "/sys/module/amdgpu", "parameters/sched_policy");
    put_file(json, "rocm", "/opt/rocm", ".info/version");
}

static void put_pci_gpu(struct json_writer *json, const char *folder)
{
    static const char *const files[] = {
        "vendor",
        "device",
        "revision",
        "numa_node",
        "max_link_speed",
        "current_link_width",
        "current_compute_partition",
        "current_memory_partition",
    };
    char text[PATH_MAX], driver[PATH_MAX] = "";
    unsigned long class = strtoul(attribute_read(text, sizeof(text), "%s/class", folder), NULL, 16);

    if (class >> 16 != 0x03 && class >> 16 != 0x12) /* a display controller, or an accelerator */
        return;
    json_begin_object(json, NULL);
    json_put_string(json, "address", basename(folder));
    snprintf(text, sizeof(text), "%s/driver", folder);
    put_line(json, "driver",
             readlink(text, driver, sizeof(driver) - 1) > 0 ? basename(driver) : NULL);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        put_file(json, files[i], folder, files[i]);
    json_end_object(json);
}

/* Each line of a node's properties is a name and a number. Two of the numbers are serial numbers.
 */
static void put_kfd_node(struct json_writer *json, const char *folder)
{
    char text[4096], *rest = attribute_read(text, sizeof(text), "%s/properties", folder);

    json_begin_object(json, NULL);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");

        if (line && strcmp(name, "unique_id") != 0 && strcmp(name, "hive_id") != 0)
            json_put_count(json, name, strtoull(line, NULL, 10));
    }
    json_end_object(json);
}

/* Writes an array with what put() makes of each subfolder. The variable may name another folder. */
static void put_folders(struct json_writer *json, const char *key, const char *variable,
                        const char *usual, void (*put)(struct json_writer *, const char *))
{
    const char *named = getenv(variable);
    char pattern[PATH_MAX];
    glob_t found = { 0 };

    snprintf(pattern, sizeof(pattern), "%s/*", named ? named : usual);
    glob(pattern, 0, NULL, &found);
    json_begin_array(json, key);
    for (size_t i = 0; i < found.gl_pathc; i++)
        put(json, found.gl_pathv[i]);
    json_end_array(json);
    globfree(&found);
}

void machine_put(struct json_writer *json)
{
    struct utsname system;

    uname(&system);
    json_begin_object(json, "machine");
    put_versions(json);
    put_line(json, "architecture", system.machine);
    put_field(json, "cpu", "/proc/cpuinfo", "model name\t: ");
    json_put_integer(json, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
    json_put_integer(json, "memory_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    put_file(json, "load", "/proc", "loadavg");
    json_put_bool(json, "mps", mps_seems_to_run());
    put_folders(json, "pci_gpus", "GPUARB_PCI_DEVICES", "/sys/bus/pci/devices", put_pci_gpu);
    put_folders(json, "kfd_nodes", "GPUARB_KFD_TOPOLOGY", "/sys/class/kfd/kfd/topology/nodes",
                put_kfd_node);
    json_end_object(json);
}
