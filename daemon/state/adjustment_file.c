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
    ADJUSTMENTS_PER_BATCH = 128,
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
    file->cursor.users = 1; /* so that it is never discarded as unused */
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

/*
 * This does not use struct output_file, which follows links and lets others read the file. Here a
 * link may have been planted, and the ids of runs are secrets.
 */
static bool begin_draft(struct adjustment_file *file)
{
    struct json_writer *json = &file->draft;
    int fd;

    snprintf(file->draft_path, sizeof(file->draft_path), "%s.XXXXXX", file->path);
    fd = mkostemp(file->draft_path, O_CLOEXEC);
    if (fd < 0)
        return false;
    *json = (struct json_writer){ .out = fdopen(fd, "w"), .layout = JSON_SPACED };
    if (!json->out) {
        unlink(file->draft_path);
        close(fd);
        errno = ENOMEM;
        return false;
    }
    json_begin_object(json, NULL);
    json_put_integer(json, "format", FORMAT);
    json_put_string(json, "boot_id", file->boot_id);
    json_begin_array(json, "adjustments");
    return true;
}

static bool replace_file(struct adjustment_file *file)
{
    FILE *out = file->draft.out;
    bool written;
    int error;

    json_end_array(&file->draft);
    json_end_object(&file->draft);
    written = fflush(out) == 0 && !ferror(out) && rename(file->draft_path, file->path) == 0;
    error = errno;
    if (!written)
        unlink(file->draft_path);
    fclose(out);
    file->draft.out = NULL;
    errno = error;
    return written;
}

static bool put_batch(struct adjustment_file *file)
{
    if (file->count && !file->draft.out && !begin_draft(file))
        return false;
    for (size_t i = 0; i < file->count; i++) {
        json_break_line(&file->draft);
        adjustment_put_json(&file->batch[i], &file->draft);
    }
    if (!file->ends)
        return true;
    return file->draft.out ? replace_file(file) : unlink(file->path) == 0 || errno == ENOENT;
}

static void write_batch(uv_work_t *work)
{
    struct adjustment_file *file = container_of(work, struct adjustment_file, work);

    if (!file->batch)
        reason_set(&file->failure, "out of memory");
    else if (!put_batch(file))
        fail_errno(&file->failure, "cannot write %s", file->path);
}

/* An adjustment that loses its users moves to the list's end, where the cursor meets it again. */
static void copy_batch(struct adjustment_file *file)
{
    struct daemon *daemon = file->daemon;
    struct list *cursor = &file->cursor.in_daemon, *next = cursor->next;

    list_remove(cursor);
    file->count = 0;
    for (int seen = 0; seen < ADJUSTMENTS_PER_BATCH && next != &daemon->adjustments; seen++) {
        struct adjustment *adjustment;

        if (next == &daemon->tenant_adjustments) {
            next = daemon->adjustments.next;
            continue;
        }
        adjustment = container_of(next, struct adjustment, in_daemon);
        if (!adjustment_is_empty(adjustment) && adjustment->saved_in != file->writes)
            file->batch[file->count++] = *adjustment;
        adjustment->saved_in = file->writes;
        next = next->next;
    }
    file->ends = next == &daemon->adjustments;
    list_insert_before(next, cursor);
}

static void finish_batch(uv_work_t *work, int status);

static void begin_batch(struct adjustment_file *file)
{
    if (file->batch)
        copy_batch(file);
    uv_queue_work(&file->daemon->loop, &file->work, write_batch, finish_batch);
}

static void begin_write(struct adjustment_file *file)
{
    list_splice(&file->served, &file->waiters);
    list_insert_before(file->daemon->tenant_adjustments.next, &file->cursor.in_daemon);
    file->batch = malloc(ADJUSTMENTS_PER_BATCH * sizeof(*file->batch));
    file->failure.text[0] = '\0';
    file->changed = false;
    file->writing = true;
    file->writes++;
    begin_batch(file);
}

static void finish_batch(uv_work_t *work, int status)
{
    struct adjustment_file *file = container_of(work, struct adjustment_file, work);
    struct save_waiter *waiter;

    (void)status;
    if (!file->ends && !file->failure.text[0]) {
        begin_batch(file);
        return;
    }
    list_remove(&file->cursor.in_daemon);
    free(file->batch);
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
