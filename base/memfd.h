/* Sealed memfds, the only kind of shared memory that gpuarb passes between processes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/* Creates a zeroed memfd that can neither shrink nor grow. Returns its descriptor. */
int memfd_of_size(const char *name, uint64_t size, struct reason *why);

/* Creates a memfd with a copy of data that nobody can change. Returns its descriptor. */
int memfd_of_bytes(const char *name, const void *data, size_t size, struct reason *why);

/*
 * Checks that an untrusted descriptor is a memfd that is safe to map and has at least these seals,
 * and stores its size. F_SEAL_SHRINK is always required. Never blocks, whatever fd is.
 */
int memfd_check(int fd, int seals, uint64_t *size, struct reason *why);

/* Maps the memfd shared and writable. */
int memfd_map(int fd, size_t size, void **memory, struct reason *why);

/* Copies the file's first size bytes to the heap, and appends a NUL. The caller frees *data. */
int memfd_read(int fd, size_t size, void **data, struct reason *why);
