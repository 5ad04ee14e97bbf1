/* Device memory is a sparse memfd: a page costs nothing until it is touched. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/memfd.h"
#include "daemon/backend/cpu/cpu.h"
#include "daemon/backend/cpu/task.h"

static uint64_t free_bytes;

void cpu_memory_open(uint64_t capacity)
{
    free_bytes = capacity;
}

static int check_room(const struct region *region, struct reason *why)
{
    if (region->bytes > free_bytes)
        return fail(why, -ENOMEM, "out of device memory: %ju bytes wanted, %ju free",
                    (uintmax_t)region->bytes, (uintmax_t)free_bytes);
    return 0;
}

/* Without MAP_FIXED the address is a hint, which the kernel follows if that range is free. */
static int map(struct region *region, int fd, struct reason *why)
{
    void *memory =
        mmap(pointer_to(region->address), region->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return fail_errno(why, "cannot map %ju bytes of device memory", (uintmax_t)region->bytes);
    madvise(memory, region->bytes, MADV_DONTDUMP); /* a core dump would touch every page */
    region->address = (uintptr_t)memory;
    region->host = NULL;
    free_bytes -= region->bytes;
    return 0;
}

int cpu_memory_create(struct region *region, int *fd, struct reason *why)
{
    int r = check_room(region, why), file;

    if (r < 0)
        return r;
    file = memfd_of_size("gpuarb-device-memory", region->bytes, why);
    if (file < 0)
        return file;
    r = map(region, file, why);
    if (r < 0) {
        close(file);
        return r;
    }
    *fd = file;
    return 0;
}

int cpu_memory_import(struct region *region, int fd, struct reason *why)
{
    uint64_t size;
    int r = memfd_check(fd, 0, &size, why);

    if (r < 0)
        return r;
    if (size < region->bytes)
        return fail(why, -EINVAL, "the descriptor holds %ju bytes, not %ju", (uintmax_t)size,
                    (uintmax_t)region->bytes);
    r = check_room(region, why);
    return r < 0 ? r : map(region, fd, why);
}

void cpu_memory_release(struct region *region)
{
    munmap(pointer_to(region->address), region->bytes);
    free_bytes += region->bytes;
}

/* The CUs are threads of this process, so host memory needs no pinning. */
int cpu_host_pin(struct region *region, struct reason *why)
{
    (void)why;
    region->address = (uintptr_t)region->host;
    return 0;
}

void cpu_host_unpin(struct region *region)
{
    (void)region;
}
