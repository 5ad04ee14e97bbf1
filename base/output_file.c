#include "base/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

/* Returns N if the path is /proc/PID/fd/N or leads there through links, and otherwise -1. */
static int linked_descriptor(const char *path)
{
    char link[PATH_MAX], target[PATH_MAX];

    snprintf(link, sizeof(link), "%s", path);
    for (int hops = 0; hops < MAXSYMLINKS; hops++) {
        ssize_t length = readlink(link, target, sizeof(target) - 1);
        char *name = strrchr(link, '/') ? strrchr(link, '/') + 1 : link;
        int number = (int)strtol(name, NULL, 10);
        struct statfs folder;

        if (length < 0)
            break;
        *name = '\0';
        if (statfs(*link ? link : ".", &folder) == 0 && folder.f_type == PROC_SUPER_MAGIC)
            return number;
        name = *target == '/' ? link : name;
        snprintf(name, sizeof(link) - (size_t)(name - link), "%.*s", (int)length, target);
    }
    return -1;
}

/* Returns the descriptor that has the path's file open, or -1. A device has no position to keep. */
static int find_descriptor(const char *path)
{
    const int candidates[] = { STDOUT_FILENO, linked_descriptor(path), STDERR_FILENO,
                               STDIN_FILENO };
    struct stat file, opened;

    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    if (stat(path, &file) < 0 || S_ISCHR(file.st_mode))
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++)
        if (candidates[i] >= 0 && fstat(candidates[i], &opened) == 0 &&
            opened.st_dev == file.st_dev && opened.st_ino == file.st_ino)
            return candidates[i];
    return -1;
}

bool output_is_stream(const char *path)
{
    struct stat file;

    return find_descriptor(path) >= 0 || linked_descriptor(path) >= 0 ||
           (stat(path, &file) == 0 && !S_ISREG(file.st_mode));
}

bool output_is_stdout(const char *path)
{
    return path && find_descriptor(path) == STDOUT_FILENO;
}

int output_open_directly(const char *path)
{
    int fd = find_descriptor(path), position = linked_descriptor(path) >= 0 ? O_APPEND : O_TRUNC;

    if (fd < 0)
        return open(path, O_WRONLY | O_CREAT | O_CLOEXEC | position, 0666);

    /* The descriptor is an input, or this program opened it itself. */
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY || fcntl(fd, F_GETFD) & FD_CLOEXEC) {
        errno = EBADF;
        return -1;
    }
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* Creates the temporary file beside the target. Returns a descriptor, or -1 with errno set. */
static int open_temporary(struct output_file *file)
{
    char copy[PATH_MAX];
    const char *folder;
    int fd = -1;

    snprintf(copy, sizeof(copy), "%s", file->target);
    folder = dirname(copy);
    if (asprintf(&file->temporary, "%s/.gpuarb-%d-%" PRIx64, folder, getpid(), clock_now()) < 0) {
        file->temporary = NULL;
        return -1;
    }
    if (access("/proc/self/fd", X_OK) == 0) /* linkat() needs /proc to name an O_TMPFILE */
        fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0) {
        fd = open(file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        file->named = fd >= 0;
    }
    return fd;
}

static int open_replacement(struct output_file *file)
{
    struct stat old;
    bool exists = stat(file->path, &old) == 0;
    int fd;

    if (exists && access(file->path, W_OK) < 0)
        return -1;
    file->target = exists ? realpath(file->path, NULL) : strdup(file->path);
    fd = file->target ? open_temporary(file) : -1;
    if (fd < 0 || !exists || fchmod(fd, old.st_mode & ACCESSPERMS) == 0)
        return fd;
    close(fd);
    return -1;
}

static FILE *open_stream(struct output_file *file)
{
    int fd =
        output_is_stream(file->path) ? output_open_directly(file->path) : open_replacement(file);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");

    if (!stream && fd >= 0)
        close(fd);
    return stream;
}

int output_file_open(struct output_file *file, const char *path, struct reason *why)
{
    int r;

    *file = (struct output_file){ .path = path };
    file->stream = output_is_stdout(path) ? stdout : open_stream(file);
    if (file->stream)
        return 0;
    r = fail_errno(why, "cannot write %s", path);
    output_file_discard(file);
    return r;
}

static bool replace_target(struct output_file *file)
{
    char self[32];

    snprintf(self, sizeof(self), "/proc/self/fd/%d", fileno(file->stream));
    if (fdatasync(fileno(file->stream)) < 0)
        return false;
    if (!file->named && linkat(AT_FDCWD, self, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) < 0)
        return false;
    file->named = rename(file->temporary, file->target) < 0;
    return !file->named;
}

int output_file_commit(struct output_file *file, struct reason *why)
{
    int r = 0;

    errno = EIO; /* reported if only ferror() shows the failure */
    if (fflush(file->stream) != 0 || ferror(file->stream) ||
        (file->target && !replace_target(file)))
        r = fail_errno(why, "cannot write %s", file->path);
    output_file_discard(file);
    return r;
}

void output_file_discard(struct output_file *file)
{
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    if (file->named && file->temporary)
        unlink(file->temporary);
    free(file->target);
    free(file->temporary);
    *file = (struct output_file){ 0 };
}

bool paths_are_one_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
