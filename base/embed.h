/* Embeds files, such as compiled GPU kernels, in a program. */
#pragma once

#include <stddef.h>
#include <string.h>

/* A NUL follows the data, which is aligned for any ELF structure. */
struct embedded_file {
    const char *data;
    size_t bytes;
};

/*
 * Defines `const struct embedded_file name` from a path in the source tree. In the makefile, the
 * object that uses this macro needs the file as a prerequisite.
 */
#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 64\n"                                                                         \
            "1: .incbin \"" path "\"\n"                                                            \
            "2: .byte 0\n"                                                                         \
            ".section .data.rel.ro, \"aw\"\n"                                                      \
            ".balign 8\n"                                                                          \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ": .dc.a 1b, 2b - 1b\n"                                    \
            ".popsection");                                                                        \
    extern const struct embedded_file name

/* Like EMBED_FILE(), for a file in $(BUILD)/kernels. */
#define EMBED_MODULE(name, file) EMBED_FILE(name, KERNELS_FOLDER "/" file)

/* One module, compiled for one AMD chip. A list of these ends with a zeroed entry. */
struct code_object {
    const char *architecture;
    const struct embedded_file *file;
};

/* Defines `static const struct code_object module##_code_objects[]`, from $(BUILD)/kernels. */
#define EMBED_CODE_OBJECTS(module)                                                                 \
    FOR_AMD_TARGETS(EMBED_CODE_OBJECT, module)                                                     \
    static const struct code_object module##_code_objects[] = { FOR_AMD_TARGETS(LIST_CODE_OBJECT,  \
                                                                                module){ 0 } }

#define FOR_AMD_TARGETS(f, module)                                                                 \
    f(module, gfx906) f(module, gfx90a) f(module, gfx942) f(module, gfx1030) f(module, gfx1100)    \
        f(module, gfx1201)
#define EMBED_CODE_OBJECT(module, chip) EMBED_MODULE(module##_##chip, #module "." #chip ".co");
#define LIST_CODE_OBJECT(module, chip) { #chip, &module##_##chip },

/* architecture is a name without features, such as "gfx90a". Returns NULL if it is not listed. */
static inline const struct embedded_file *find_code_object(const struct code_object *list,
                                                           const char *architecture)
{
    while (list->file && strcmp(list->architecture, architecture) != 0)
        list++;
    return list->file;
}
