/* Anonymous files, the one kind of shared memory that crosses gpuarb's process boundaries. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/* A zeroed file that can neither shrink nor grow. Returns its descriptor. */
int memfd_of_size(const char *name, uint64_t size, struct reason *why);

/* A copy of data that nobody can change. Returns its descriptor. */
int memfd_of_bytes(const char *name, const void *data, size_t size, struct reason *why);

/*
 * Checks that a stranger's descriptor is a memfd that is safe to map and has at least these seals
 * (F_SEAL_SHRINK is always required), and gives its size. Never blocks, whatever fd is.
 */
int memfd_check(int fd, int seals, uint64_t *size, struct reason *why);

/* Maps it shared and writable. */
int memfd_map(int fd, size_t size, void **memory, struct reason *why);

/* A private copy of a file's first size bytes, followed by a NUL. The caller frees it. */
int memfd_read(int fd, size_t size, void **data, struct reason *why);
