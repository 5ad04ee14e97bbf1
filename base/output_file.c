#include "base/output_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Creates the draft in the target's folder. Returns a descriptor, or -1 with errno set. */
static int open_draft(struct output_file *file)
{
    char copy[PATH_MAX], *draft;
    int fd;

    snprintf(copy, sizeof(copy), "%s", file->target);
    if (asprintf(&draft, "%s/gpuarb-partial-XXXXXX", dirname(copy)) < 0)
        return -1;
    fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        free(draft);
    else
        file->draft = draft;
    return fd;
}

/* Returns the mode that open() would give a new file. mkostemp() always gives 0600. */
static mode_t new_file_mode(void)
{
    mode_t mask = umask(0077);

    umask(mask);
    return 0666 & ~mask;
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
    fd = file->target ? open_draft(file) : -1;
    if (fd < 0)
        return NULL;
    if (fchmod(fd, exists ? old.st_mode & ACCESSPERMS : new_file_mode()) == 0)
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
    if (fdatasync(fileno(file->stream)) < 0 || rename(file->draft, file->target) < 0)
        return false;
    free(file->draft);
    file->draft = NULL;
    return true;
}

int output_file_commit(struct output_file *file, struct reason *why)
{
    int r = 0;

    errno = EIO; /* ferror() does not set errno */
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
    if (file->draft)
        unlink(file->draft);
    free(file->target);
    free(file->draft);
    *file = (struct output_file){ 0 };
}

bool paths_are_one_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
