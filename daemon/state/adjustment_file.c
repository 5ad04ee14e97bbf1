#include "daemon/state/adjustment_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/attribute.h"
#include "base/log.h"
#include "daemon/state/adjustment_json.h"
#include "daemon/state/tenant.h"

enum {
    FORMAT = 1,
};

/* Reading */

static int adopt(struct daemon *daemon, const cJSON *object, bool same_boot, struct reason *why)
{
    struct adjustment read = { 0 }, *adopted;
    int r = adjustment_from_json(&read, object, why);

    if (r < 0 || (!same_boot && read.subject.kind != SUBJECT_TENANT))
        return r;
    adopted = adjustment_new(daemon, &read.subject);
    if (!adopted)
        return fail_no_memory(why);
    read.in_daemon = adopted->in_daemon;
    *adopted = read;
    if (read.subject.kind == SUBJECT_TENANT)
        tenant_stats_for(daemon, read.subject.name); /* so that status lists the tenant */
    return 0;
}

static int adopt_all(struct adjustment_file *file, const cJSON *root, struct reason *why)
{
    const cJSON *list = NULL;
    const char *boot_id = "";
    int64_t format;
    const struct json_field fields[] = {
        { "format", JSON_INTEGER, &format, FORMAT, FORMAT, .required = true },
        { "boot_id", JSON_STRING, &boot_id, .required = true },
        { "adjustments", JSON_ARRAY, &list, .required = true },
    };
    int r = json_read_object(root, fields, ARRAY_SIZE(fields), why);

    for (const cJSON *object = r == 0 ? list->child : NULL; object; object = object->next)
        if (adopt(file->daemon, object, strcmp(boot_id, file->boot_id) == 0, why) < 0)
            log_warning("ignoring an entry of %s: %s", file->path, why->text);
    return r;
}

/* The file can grant any term, and may lie in a folder such as /tmp, so its owner must be right. */
static int load(struct adjustment_file *file, int fd, struct reason *why)
{
    struct stat status;
    cJSON *root = NULL;
    unsigned line;
    ssize_t size;
    char *text;
    int r;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(why, -EPERM, "it is not a file that only gpuarbd's user can write");
    text = calloc(1, (size_t)status.st_size + 1);
    if (!text)
        return fail_no_memory(why);
    size = read(fd, text, (size_t)status.st_size);
    r = size < 0 ? fail_errno(why, "cannot read it")
                 : json_parse(text, (size_t)size, &root, &line, why);
    if (r == 0)
        r = adopt_all(file, root, why);
    cJSON_Delete(root);
    free(text);
    return r;
}

void adjustment_file_open(struct adjustment_file *file, struct daemon *daemon)
{
    struct reason why;
    int fd;

    file->daemon = daemon;
    daemon->adjustment_file = file;
    list_init(&file->waiters);
    list_init(&file->served);
    snprintf(file->path, sizeof(file->path), "%sadjustments.json", daemon->state_prefix);
    attribute_read(file->boot_id, sizeof(file->boot_id), "/proc/sys/kernel/random/boot_id");
    file->boot_id[strcspn(file->boot_id, "\n")] = '\0';

    fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return;
    if ((fd < 0 ? fail_errno(&why, "cannot open it") : load(file, fd, &why)) < 0)
        log_warning("ignoring %s: %s", file->path, why.text);
    if (fd >= 0)
        close(fd);
}

/* Writing */

static void put_copy(const struct adjustment_file *file, FILE *out)
{
    struct json_writer json = { .out = out, .layout = JSON_SPACED };

    json_begin_object(&json, NULL);
    json_put_integer(&json, "format", FORMAT);
    json_put_string(&json, "boot_id", file->boot_id);
    json_begin_array(&json, "adjustments");
    for (size_t i = 0; i < file->count; i++) {
        json_break_line(&json);
        adjustment_put_json(&file->copy[i], &json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/*
 * This does not use struct output_file, which follows links and lets others read the file. Here a
 * link may have been planted, and the ids of runs are secrets.
 */
static bool replace_file(const struct adjustment_file *file)
{
    char draft[sizeof(file->path) + 8];
    bool written;
    FILE *out;
    int fd, error;

    snprintf(draft, sizeof(draft), "%s.XXXXXX", file->path);
    fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    out = fdopen(fd, "w");
    if (out)
        put_copy(file, out);
    written = out && fflush(out) == 0 && !ferror(out) && rename(draft, file->path) == 0;
    error = errno;
    if (!written)
        unlink(draft);
    if (out)
        fclose(out);
    else
        close(fd);
    errno = error;
    return written;
}

static void write_copy(uv_work_t *work)
{
    struct adjustment_file *file = container_of(work, struct adjustment_file, work);

    if (!file->copy)
        reason_set(&file->failure, "out of memory");
    else if (file->count ? !replace_file(file) : unlink(file->path) < 0 && errno != ENOENT)
        fail_errno(&file->failure, "cannot write %s", file->path);
}

static void copy_list(struct adjustment_file *file, const struct list *list)
{
    list_for_each (adjustment, list, struct adjustment, in_daemon)
        if (file->copy && !adjustment_is_empty(adjustment))
            file->copy[file->count++] = *adjustment;
}

static void finish_write(uv_work_t *work, int status);

static void begin_write(struct adjustment_file *file)
{
    struct daemon *daemon = file->daemon;
    size_t most = list_length(&daemon->adjustments) + list_length(&daemon->tenant_adjustments);

    list_for_each_safe (waiter, &file->waiters, struct save_waiter, in_file)
        list_move_to_end(&file->served, &waiter->in_file);
    file->copy = malloc((most + 1) * sizeof(*file->copy));
    file->count = 0;
    copy_list(file, &daemon->tenant_adjustments);
    copy_list(file, &daemon->adjustments);
    file->failure.text[0] = '\0';
    file->changed = false;
    file->writing = true;
    uv_queue_work(&daemon->loop, &file->work, write_copy, finish_write);
}

static void finish_write(uv_work_t *work, int status)
{
    struct adjustment_file *file = container_of(work, struct adjustment_file, work);
    struct save_waiter *waiter;

    (void)status;
    free(file->copy);
    if (file->failure.text[0])
        log_warning("a restart would undo `set` and `pause`: %s", file->failure.text);
    while ((waiter = list_pop(&file->served, struct save_waiter, in_file)))
        waiter->saved(waiter, file->failure.text);
    file->writing = false;
    if (file->changed)
        begin_write(file);
}

void adjustments_save(struct daemon *daemon, struct save_waiter *waiter)
{
    struct adjustment_file *file = daemon->adjustment_file;

    if (waiter)
        list_append(&file->waiters, &waiter->in_file);
    file->changed = true;
    if (!file->writing)
        begin_write(file);
}
