/* What libFuzzer calls, and what the targets share. See docs/internals/testing.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memfd.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false: ", __FILE__, __LINE__, #condition);               \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Every refusal must say why. Returns whether the input was accepted. */
static inline bool accepted(int result, const struct reason *why)
{
    require(result >= 0 || why->text[0], "error %d has no reason", result);
    return result >= 0;
}

/* The input as a file, for the readers that take a descriptor or a path. */
struct input_file {
    int fd;
    char path[32];
};

static inline struct input_file input_file(const uint8_t *data, size_t size)
{
    struct reason why;
    struct input_file file = { .fd = memfd_of_bytes("input", data, size, &why) };

    require(file.fd >= 0 && lseek(file.fd, 0, SEEK_SET) == 0, "cannot make a file");
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}
