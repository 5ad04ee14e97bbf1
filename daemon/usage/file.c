#include "daemon/usage/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/usage/compaction.h"

#define HEADER "gpuarb-usage "
#define PRIVATE (S_IRUSR | S_IWUSR)

enum {
    VERSION = 1,
    LINE_BYTES_MAX = 1024,
};

/*
 * The file may lie in a folder such as /tmp, where another user could have planted it. Only a later
 * version makes the contents unusable, so that a torn header costs no records.
 */
static int check_file(int fd, struct stat *status, struct reason *why)
{
    char head[32] = "";
    unsigned long version;

    if (fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || status->st_uid != geteuid())
        return fail(why, -EPERM, "it is not a regular file of gpuarbd's user");
    if (status->st_mode & (S_IRWXG | S_IRWXO) && fchmod(fd, PRIVATE) < 0)
        return fail_errno(why, "cannot hide it from other users");
    if (pread(fd, head, sizeof(head) - 1, 0) < 0)
        return fail_errno(why, "cannot read it");
    if (strncmp(head, HEADER, strlen(HEADER)) != 0 || !char_is_digit(head[strlen(HEADER)]))
        return 0;
    version = strtoul(head + strlen(HEADER), NULL, 10);
    if (version > VERSION)
        return fail(why, -ENOTSUP, "it has version %lu, and this gpuarbd knows only version %d",
                    version, VERSION);
    return 0;
}

static int open_file(const char *path, int flags, struct stat *status, struct reason *why)
{
    int fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, PRIVATE), r;

    if (fd < 0)
        return fail_errno(why, "cannot open it");
    r = check_file(fd, status, why);
    if (r < 0)
        close(fd);
    return r < 0 ? r : fd;
}

static int read_records(const char *path, usage_visitor *visit, void *context, uint64_t *damaged,
                        struct reason *why)
{
    struct stat status;
    int fd = open_file(path, O_RDONLY, &status, why), r = 0;
    char line[LINE_BYTES_MAX];
    FILE *in;

    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    in = fdopen(fd, "r");
    if (!in) {
        close(fd);
        return fail_no_memory(why);
    }
    while (r == 0 && fgets(line, sizeof(line), in)) {
        struct usage_record record;

        if (usage_record_parse(&record, line))
            r = visit(context, &record);
        else if (strncmp(line, HEADER, strlen(HEADER)) != 0)
            ++*damaged;
    }
    if (r < 0)
        reason_set(why, "%s", strerror(-r));
    else if (ferror(in))
        r = fail_errno(why, "cannot read it");
    fclose(in);
    return r;
}

int usage_file_read(const char *path, usage_visitor *visit, void *context, uint64_t *damaged,
                    struct reason *why)
{
    int r = read_records(path, visit, context, damaged, why);

    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

/* Writes at the end of a file of that size. After a torn line, the records start a new line. */
static int write_records(int fd, off_t size, const struct usage_table *table, struct reason *why)
{
    char *text = NULL, last = '\n';
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    int r = 0;

    if (!out)
        return fail_no_memory(why);
    if (size == 0)
        fprintf(out, HEADER "%d\n", VERSION);
    else if (pread(fd, &last, 1, size - 1) != 1 || last != '\n')
        fputc('\n', out);
    list_for_each (entry, &table->entries, struct usage_entry, in_table)
        usage_record_print(&entry->record, out);
    if (ferror(out) | fclose(out) || !text)
        r = fail_no_memory(why);
    for (size_t done = 0; r == 0 && done < length;) {
        ssize_t written = write(fd, text + done, length - done);

        if (written < 0)
            r = fail_errno(why, "cannot write it");
        else
            done += (size_t)written;
    }
    free(text);
    return r;
}

static int replace_file(const char *path, const struct usage_table *table, struct reason *why)
{
    char draft[PATH_MAX + 32];
    int fd, r;

    snprintf(draft, sizeof(draft), "%s.new", path);
    unlink(draft); /* a crash may have left it */
    fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE);
    if (fd < 0)
        return fail_errno(why, "cannot create %s", draft);
    r = write_records(fd, 0, table, why);
    if (r == 0 && (fdatasync(fd) < 0 || rename(draft, path) < 0))
        r = fail_errno(why, "cannot replace it");
    if (r < 0)
        unlink(draft);
    close(fd);
    return r;
}

static int compact_file(const char *path, int64_t now_ms, struct reason *why)
{
    struct compaction compaction;
    uint64_t damaged = 0;
    int r;

    compaction_begin(&compaction, now_ms);
    r = read_records(path, compaction_add, &compaction, &damaged, why);
    if (r == 0 && compaction_fit(&compaction, USAGE_FILE_MAX / 2) < 0)
        r = fail_no_memory(why);
    if (r == 0)
        r = replace_file(path, &compaction.table, why);
    usage_table_clear(&compaction.table);
    return r;
}

static int open_with_room(const char *path, int64_t now_ms, struct stat *status, struct reason *why)
{
    const int flags = O_RDWR | O_APPEND | O_CREAT;
    int fd = open_file(path, flags, status, why), r;

    if (fd < 0 || (uint64_t)status->st_size < USAGE_FILE_MAX)
        return fd;
    close(fd);
    r = compact_file(path, now_ms, why);
    return r < 0 ? r : open_file(path, flags, status, why);
}

int usage_file_append(const char *path, const struct usage_table *table, int64_t now_ms, bool sync,
                      struct reason *why)
{
    struct stat status;
    int fd = open_with_room(path, now_ms, &status, why), r;

    if (fd < 0)
        return fail_in(why, fd, "%s", path);
    r = write_records(fd, status.st_size, table, why);
    if (r == 0 && sync && fdatasync(fd) < 0)
        r = fail_errno(why, "cannot write it");
    /* The caller will try again, and the lines that did fit must not count twice. */
    if (r < 0 && ftruncate(fd, status.st_size) < 0)
        reason_prefix(why, "it may count some usage twice");
    close(fd);
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}
