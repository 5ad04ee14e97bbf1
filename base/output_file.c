#include "base/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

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

static FILE *open_stream(struct output_file *file)
{
    struct stat old;
    bool exists = stat(file->path, &old) == 0;
    FILE *stream = NULL;
    int fd;

    if (exists && !S_ISREG(old.st_mode))
        return fopen(file->path, "we");
    if (exists && access(file->path, W_OK) < 0)
        return NULL;
    file->target = exists ? realpath(file->path, NULL) : strdup(file->path);
    fd = file->target ? open_temporary(file) : -1;
    if (fd < 0)
        return NULL;
    if (!exists || fchmod(fd, old.st_mode & ACCESSPERMS) == 0)
        stream = fdopen(fd, "w");
    if (!stream)
        close(fd);
    return stream;
}

int output_file_open(struct output_file *file, const char *path, struct reason *why)
{
    int r;

    *file = (struct output_file){ .path = path };
    file->stream = strcmp(path, "-") == 0 ? stdout : open_stream(file);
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
