#include "base/memfd.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static int write_all(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, data + done, size - done);

        if (n < 0 && errno != EINTR)
            return -1;
        done += n < 0 ? 0 : (size_t)n;
    }
    return 0;
}

static int create(const char *name, const void *data, uint64_t size, int seals, struct reason *why)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), r;

    if (fd < 0)
        return fail_errno(why, "cannot create shared memory");
    if (ftruncate(fd, (off_t)size) == 0 && (!data || write_all(fd, data, size) == 0) &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | seals) == 0)
        return fd;
    r = fail_errno(why, "cannot make %ju bytes of shared memory", (uintmax_t)size);
    close(fd);
    return r;
}

int memfd_of_size(const char *name, uint64_t size, struct reason *why)
{
    return create(name, NULL, size, 0, why);
}

int memfd_of_bytes(const char *name, const void *data, size_t size, struct reason *why)
{
    return create(name, data, size, F_SEAL_WRITE, why);
}

int memfd_check(int fd, int seals, uint64_t *size, struct reason *why)
{
    /*
     * Read the seals first, because stat calls can block on a file system that the sender serves.
     */
    int present = fcntl(fd, F_GET_SEALS);
    struct statfs file_system;
    struct stat status;

    if (present < 0)
        return fail(why, -EBADF, "the descriptor is not a memfd");
    if (!(present & F_SEAL_SHRINK))
        return fail(why, -EBADF, "the memfd lacks F_SEAL_SHRINK");
    if (seals & ~present & F_SEAL_WRITE)
        return fail(why, -EBADF, "the memfd lacks F_SEAL_WRITE");
    if (seals & ~present & F_SEAL_GROW)
        return fail(why, -EBADF, "the memfd lacks F_SEAL_GROW");
    if (fstatfs(fd, &file_system) < 0 || fstat(fd, &status) < 0)
        return fail_errno(why, "cannot examine the memfd");
    if (file_system.f_type != TMPFS_MAGIC) /* touching a huge page can raise SIGBUS */
        return fail(why, -EBADF, "a memfd of huge pages is not accepted");
    *size = (uint64_t)status.st_size;
    return 0;
}

int memfd_map(int fd, size_t size, void **memory, struct reason *why)
{
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (mapped == MAP_FAILED)
        return fail_errno(why, "cannot map %zu bytes of shared memory", size);
    *memory = mapped;
    return 0;
}

int memfd_read(int fd, size_t size, void **data, struct reason *why)
{
    char *copy = malloc(size + 1);

    if (!copy)
        return fail_no_memory(why);
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(fd, copy + done, size - done, (off_t)done);

        if (n <= 0) {
            free(copy);
            return fail(why, -EIO, "cannot read the memfd past byte %zu", done);
        }
        done += (size_t)n;
    }
    copy[size] = '\0';
    *data = copy;
    return 0;
}
