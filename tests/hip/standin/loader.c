/*
 * HSA's executables. Only a code object's kernel descriptors are loaded, and each is paired with
 * its twin.
 */
#include <dlfcn.h>
#include <elf.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/hip/standin/standin.h"

#include <hsa/hsa_ven_amd_loader.h>

#define DESCRIPTOR_SUFFIX ".kd"

struct executable {
    struct code *kernels;
};

static struct executable *executable_of(hsa_executable_t executable)
{
    return (struct executable *)(uintptr_t)executable.handle;
}

/* Returns the length of the kernel's name, or 0 if the symbol is not a kernel's descriptor. */
static size_t kernel_name_length(const char *symbol)
{
    const char *suffix = strrchr(symbol, '.');

    return suffix && strcmp(suffix, DESCRIPTOR_SUFFIX) == 0 ? (size_t)(suffix - symbol) : 0;
}

static void load_symbols(struct executable *executable, const char *image,
                         const Elf64_Shdr *sections, const Elf64_Shdr *table)
{
    const Elf64_Sym *symbols = (const Elf64_Sym *)(image + table->sh_offset);

    for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
        const char *name = image + sections[table->sh_link].sh_offset + symbols[i].st_name;
        const Elf64_Shdr *home;
        struct code *code;

        if (kernel_name_length(name) == 0)
            continue;
        home = &sections[symbols[i].st_shndx];
        code = must(aligned_alloc(_Alignof(struct code), sizeof(*code)));
        *code = (struct code){
            .name = must(strndup(name, kernel_name_length(name))),
            .next = executable->kernels,
        };
        memcpy(code->descriptor, image + home->sh_offset + (symbols[i].st_value - home->sh_addr),
               sizeof(code->descriptor));
        executable->kernels = code;
    }
}

static const struct gpuarb_cpu_kernel *twin_in(const struct gpuarb_cpu_module *module,
                                               const char *name)
{
    for (const struct gpuarb_cpu_kernel *const *at = module->kernels; at < module->kernels_end;
         at++)
        if (strcmp((*at)->name, name) == 0)
            return *at;
    return NULL;
}

/* A CPU module is taken to have the same source if it has exactly the same set of kernel names. */
static bool is_twin(const struct gpuarb_cpu_module *module, const struct executable *executable)
{
    ptrdiff_t count = 0;

    for (const struct code *code = executable->kernels; code; code = code->next, count++)
        if (!twin_in(module, code->name))
            return false;
    return count == module->kernels_end - module->kernels;
}

static void find_twins(struct executable *executable)
{
    const char *folder = getenv("STANDIN_TWINS");
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof(pattern), "%s/*.so", folder ? folder : "/nonexistent");
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        void *library = dlopen(found.gl_pathv[i], RTLD_NOW | RTLD_LOCAL);
        const struct gpuarb_cpu_module *module =
            library ? dlsym(library, GPUARB_CPU_MODULE_SYMBOL) : NULL;

        if (module && is_twin(module, executable)) {
            for (struct code *code = executable->kernels; code; code = code->next)
                code->twin = twin_in(module, code->name);
            break;
        }
        if (library)
            dlclose(library);
    }
    globfree(&found);
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void *code_object, size_t size,
                                                       hsa_code_object_reader_t *code_object_reader)
{
    code_object_reader->handle = (uintptr_t)code_object;
    return OK;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t code_object_reader)
{
    return OK;
}

hsa_status_t
hsa_executable_create_alt(hsa_profile_t profile,
                          hsa_default_float_rounding_mode_t default_float_rounding_mode,
                          const char *options, hsa_executable_t *executable)
{
    executable->handle = (uintptr_t)must(calloc(1, sizeof(struct executable)));
    return OK;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
                                                   hsa_code_object_reader_t code_object_reader,
                                                   const char *options,
                                                   hsa_loaded_code_object_t *loaded_code_object)
{
    const char *image = (const char *)(uintptr_t)code_object_reader.handle;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);

    for (size_t i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_DYNSYM)
            load_symbols(executable_of(executable), image, sections, &sections[i]);
    find_twins(executable_of(executable));
    note("load");
    return OK;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *options)
{
    return OK;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable)
{
    for (struct code *code = executable_of(executable)->kernels, *next; code; code = next) {
        next = code->next;
        free(code->name);
        free(code);
    }
    free(executable_of(executable));
    return OK;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char *symbol_name,
                                               const hsa_agent_t *agent,
                                               hsa_executable_symbol_t *symbol)
{
    size_t length = kernel_name_length(symbol_name);

    for (const struct code *code = executable_of(executable)->kernels; code; code = code->next) {
        if (strlen(code->name) == length && strncmp(code->name, symbol_name, length) == 0) {
            symbol->handle = (uintptr_t)code;
            return OK;
        }
    }
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

/* HIP iterates over symbols only to find variables, and the stand-in loads no variables. */
hsa_status_t hsa_executable_iterate_symbols(
    hsa_executable_t executable,
    hsa_status_t (*callback)(hsa_executable_t, hsa_executable_symbol_t, void *), void *data)
{
    return OK;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t executable_symbol,
                                            hsa_executable_symbol_info_t attribute, void *value)
{
    if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)
        return ANSWER(uint64_t, executable_symbol.handle);
    if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK)
        return ANSWER(bool, false);
    return UNKNOWN;
}

static hsa_status_t host_address(const void *device_address, const void **address)
{
    *address = device_address;
    return OK;
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t version_major,
                                                  size_t table_length, void *table)
{
    if (extension != HSA_EXTENSION_AMD_LOADER)
        return UNKNOWN;
    memset(table, 0, table_length);
    ((hsa_ven_amd_loader_1_00_pfn_t *)table)->hsa_ven_amd_loader_query_host_address = host_address;
    return OK;
}
