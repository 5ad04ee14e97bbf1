/* The modelled machine has one CPU and the topology's GPUs. Figures that it lacks are made up. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/clock.h"
#include "tests/hip/standin/newer_hsa.h"

struct chip chip;
static int log_fd = -1;

void note(const char *format, ...)
{
    char text[1024];
    va_list arguments;

    if (log_fd < 0)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    dprintf(log_fd, "%d %s\n", getpid(), text);
}

void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("HSA stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

bool setting_is(const char *variable, const char *value)
{
    const char *setting = getenv(variable);

    return setting && strcmp(setting, value) == 0;
}

void *must(void *allocation)
{
    if (!allocation)
        give_up("out of memory");
    return allocation;
}

void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run, argument) != 0)
        give_up("cannot start a thread");
    pthread_detach(thread);
}

/* Returns 0 if the node or the key is absent. */
static uint64_t node_property(unsigned node, const char *key)
{
    const char *topology = getenv("GPUARB_KFD_TOPOLOGY");
    char text[4096];

    attribute_read(text, sizeof(text), "%s/%u/properties", topology ? topology : "", node);
    return attribute_number(text, key);
}

static unsigned property(const char *key)
{
    unsigned value = (unsigned)node_property(1, key);

    if (!value)
        give_up("node 1 of $GPUARB_KFD_TOPOLOGY does not give %s", key);
    return value;
}

static void start(void)
{
    const char *log = getenv("STANDIN_LOG");
    unsigned target = property("gfx_target_version");

    snprintf(chip.architecture, sizeof(chip.architecture), "gfx%u%x%x", target / 10000,
             target / 100 % 100, target % 100);
    chip.rdna = target >= 100000;
    chip.cus = property("simd_count") / property("simd_per_cu");
    chip.engines = property("array_count") / property("simd_arrays_per_engine");
    while (node_property(chip.count + 1, "simd_count"))
        chip.count++;
    if (log)
        log_fd = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    signals_start();
}

hsa_status_t hsa_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start);
    return OK;
}

hsa_status_t hsa_shut_down(void)
{
    return OK;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **status_string)
{
    *status_string = "an error in the HSA stand-in";
    return OK;
}

NEWER(hsa_amd_register_system_event_handler, void *callback, void *data)
{
    return OK;
}

NEWER(hsa_amd_enable_logging, void *flags, void *file)
{
    return OK;
}

NEWER(hsa_amd_memory_get_preferred_copy_engine, hsa_agent_t to, hsa_agent_t from, uint32_t *engines)
{
    *engines = 0;
    return OK;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value)
{
    switch ((int)attribute) {
    case HSA_SYSTEM_INFO_TIMESTAMP:
        return ANSWER(int64_t, clock_now());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
        return ANSWER(int64_t, SEC);
    case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED:
    case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
        return ANSWER(bool, false);
    case SYSTEM_VIRTUAL_MEMORY:
        return ANSWER(bool, !setting_is("STANDIN_VIRTUAL", "absent"));
    default:
        return UNKNOWN;
    }
}

hsa_status_t hsa_system_extension_supported(uint16_t extension, uint16_t version_major,
                                            uint16_t version_minor, bool *result)
{
    *result = false;
    return OK;
}

hsa_status_t hsa_agent_extension_supported(uint16_t extension, hsa_agent_t agent,
                                           uint16_t version_major, uint16_t version_minor,
                                           bool *result)
{
    *result = false;
    return OK;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void *), void *data)
{
    hsa_status_t status = OK;

    for (uint64_t agent = AGENT_CPU; status == OK && agent < AGENT_GPU + chip.count; agent++)
        status = callback((hsa_agent_t){ agent }, data);
    return status;
}

static hsa_status_t answer_text(void *value, const char *text)
{
    memcpy(value, text, strlen(text) + 1);
    return OK;
}

static hsa_status_t answer_uuid(void *value, uint64_t unique_id)
{
    char text[32];

    snprintf(text, sizeof(text), "GPU-%016" PRIx64, unique_id);
    return answer_text(value, unique_id ? text : "GPU-XX");
}

static hsa_status_t answer_figure(int attribute, void *value)
{
    static const struct {
        int attribute;
        size_t bytes;
        uint64_t words[16];
    } figures[] = {
        { HSA_AGENT_INFO_PROFILE, 4, { HSA_PROFILE_BASE } },
        { HSA_AGENT_INFO_VERSION_MAJOR, 2, { 1 } },
        { HSA_AGENT_INFO_VERSION_MINOR, 2, { 1 } },
        { HSA_AGENT_INFO_CACHE_SIZE, 16, { 4 * MIB << 32 | 16 * KIB } },
        { HSA_AGENT_INFO_GRID_MAX_DIM, 12, { UINT64_MAX, UINT32_MAX } },
        { HSA_AGENT_INFO_QUEUE_MAX_SIZE, 4, { 1 << 17 } },
        { HSA_AGENT_INFO_WORKGROUP_MAX_SIZE, 4, { 1024 } },
        { HSA_AGENT_INFO_WORKGROUP_MAX_DIM, 6, { 0x040004000400 } },
        { HSA_AMD_AGENT_INFO_ASIC_REVISION, 4, { 0 } },
        { HSA_AMD_AGENT_INFO_CACHELINE_SIZE, 4, { 64 } },
        { HSA_AMD_AGENT_INFO_CHIP_ID, 4, { 1 } },
        { HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES, 1, { false } },
        { HSA_AMD_AGENT_INFO_DOMAIN, 4, { 0 } },
        { HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY, 4, { 2000 } },
        { HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, 4, { 32 } },
        { HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY, 4, { 1000 } },
        { HSA_AMD_AGENT_INFO_MEMORY_WIDTH, 4, { 256 } },
        { HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS, 1, { false } },
        { AGENT_COPY_ENGINES, 4, { 2 } },
        { AGENT_MEMORY_AVAILABLE, 8, { DEVICE_MEMORY_BYTES } },
        { AGENT_MEMORY_PROPERTIES, 8, { 0 } },
        { AGENT_SCRATCH_LIMIT, 8, { MIB } },
        { AGENT_SCRATCH_LIMIT_MAX, 8, { GIB } },
        { AGENT_TIMESTAMP_FREQUENCY, 4, { 100000000 } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
        if (figures[i].attribute == attribute) {
            memcpy(value, figures[i].words, figures[i].bytes);
            return OK;
        }
    }
    return images_answer(attribute, value);
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
    static uint32_t flush_registers[2];
    const unsigned node = (unsigned)(agent.handle - AGENT_CPU);

    switch ((int)attribute) {
    case HSA_AGENT_INFO_DEVICE:
        return ANSWER(uint32_t, node ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
        return ANSWER(uint32_t, node);
    case HSA_AGENT_INFO_EXTENSIONS:
        memset(value, 0, 128);
        return ANSWER(uint8_t, getenv("STANDIN_IMAGES") ? 1 << HSA_EXTENSION_IMAGES : 0);
    case HSA_AGENT_INFO_NAME:
        return answer_text(value, chip.architecture);
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
        return answer_text(value, "HSA stand-in, not a GPU");
    case HSA_AMD_AGENT_INFO_UUID:
        return answer_uuid(value, node_property(node, "unique_id"));
    case HSA_AMD_AGENT_INFO_BDFID:
        return ANSWER(uint32_t, (uint32_t)node_property(node, "location_id"));
    case AGENT_DIES:
        return ANSWER(uint32_t, property("num_xcc"));
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
        return ANSWER(uint32_t, chip.cus);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
        return ANSWER(uint32_t, property("simd_per_cu"));
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
        return ANSWER(uint32_t, chip.rdna ? 32 : 64);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
        return ANSWER(hsa_amd_hdp_flush_t, &flush_registers[0], &flush_registers[1]);
    default:
        return answer_figure((int)attribute, value);
    }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*callback)(hsa_isa_t, void *),
                                    void *data)
{
    return callback((hsa_isa_t){ 1 }, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *value)
{
    char name[64];

    snprintf(name, sizeof(name), "amdgcn-amd-amdhsa--%s%s", chip.architecture,
             chip.rdna ? "" : ":sramecc+:xnack-");
    if (attribute == HSA_ISA_INFO_NAME_LENGTH)
        return ANSWER(uint32_t, (uint32_t)strlen(name) + 1);
    return attribute == HSA_ISA_INFO_NAME ? answer_text(value, name) : UNKNOWN;
}
