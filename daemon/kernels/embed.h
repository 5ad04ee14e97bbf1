/* The built-in kernels as each back end takes them, carried inside the program. */
#pragma once

#include <stddef.h>

/* A NUL follows the data, which is aligned for any ELF structure. */
struct embedded_file {
    const char *data;
    size_t bytes;
};

/*
 * Defines `const struct embedded_file name` from a file in $(BUILD)/kernels. The object that uses
 * it needs that file as a prerequisite.
 */
#define EMBED_FILE(name, file)                                                                     \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 64\n"                                                                         \
            "1: .incbin \"" KERNELS_FOLDER "/" file "\"\n"                                         \
            "2: .byte 0\n"                                                                         \
            ".section .data.rel.ro, \"aw\"\n"                                                      \
            ".balign 8\n"                                                                          \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ": .dc.a 1b, 2b - 1b\n"                                    \
            ".popsection");                                                                        \
    extern const struct embedded_file name

extern const struct embedded_file builtin_ptx;

/* For a bare name such as "gfx90a". NULL where there is none. */
const struct embedded_file *builtin_code_object(const char *architecture);

const struct gpuarb_cpu_module *builtin_cpu_module(void);
