/* Embeds files, such as compiled GPU kernels, in a program. */
#pragma once

#include <stddef.h>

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
