#include "daemon/connection/class_sockets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/packet.h"

/* This is outside /run/gpuarb, so that a mount of the main socket's folder reaches no class. */
#define SYSTEM_CLASS_SOCKETS "/run/gpuarb-classes"

struct class_socket {
    struct listener listener;
    struct list in_daemon;
    char folder[PATH_MAX];
};

static struct class_socket *find(const struct daemon *daemon, const char *class_name)
{
    list_for_each (entry, &daemon->class_sockets, struct class_socket, in_daemon)
        if (strcmp(entry->listener.class_name, class_name) == 0)
            return entry;
    return NULL;
}

/* A folder that somebody else has put there could be entered, or swapped, by its owner. */
static int make_own_folder(const char *path, mode_t mode, struct reason *why)
{
    struct stat status;

    if ((mkdir(path, mode) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return fail_errno(why, "cannot make %s", path);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return fail(why, -EPERM, "%s is not a folder of gpuarbd's user", path);
    return chmod(path, mode) < 0 ? fail_errno(why, "cannot set the mode of %s", path) : 0;
}

static int listen_in_folder(struct daemon *daemon, struct class_socket *entry, struct reason *why)
{
    const char *parent = daemon->class_socket_parent;
    struct listener *listener = &entry->listener;
    int r = make_own_folder(parent, 0700, why);

    snprintf(entry->folder, sizeof(entry->folder), "%.*s/%s", PATH_MAX / 2, parent,
             listener->class_name);
    snprintf(listener->path, sizeof(listener->path), "%.*s%s", PATH_MAX / 2, entry->folder,
             strrchr(SYSTEM_SOCKET, '/'));
    if (r == 0)
        r = make_own_folder(entry->folder, 0755, why);
    return r < 0 ? r : listener_open_path(listener, daemon, why);
}

static int open_one(struct daemon *daemon, const char *class_name, struct reason *why)
{
    struct class_socket *entry = calloc(1, sizeof(*entry));
    int r;

    if (!entry)
        return fail_no_memory(why);
    snprintf(entry->listener.class_name, sizeof(entry->listener.class_name), "%s", class_name);
    r = listen_in_folder(daemon, entry, why);
    if (r < 0)
        free(entry);
    else
        list_append(&daemon->class_sockets, &entry->in_daemon);
    return r;
}

static void free_socket(uv_handle_t *handle)
{
    free(container_of((uv_poll_t *)handle, struct class_socket, listener.poll));
}

static void close_one(struct class_socket *entry)
{
    list_remove(&entry->in_daemon);
    listener_close(&entry->listener, free_socket);
}

void class_sockets_update(struct daemon *daemon)
{
    const struct classes *classes = &daemon->config->rules.classes;
    struct reason why;

    list_for_each_safe (entry, &daemon->class_sockets, struct class_socket, in_daemon)
        if (!classes_find(classes, entry->listener.class_name, &why))
            close_one(entry);
    for (size_t i = 0; i < classes->count && !daemon->draining; i++) {
        const char *name = classes->list[i].name;

        if (!find(daemon, name) && open_one(daemon, name, &why) < 0)
            log_warning("class \"%s\" has no socket: %s", name, why.text);
    }
}

void class_sockets_open(struct daemon *daemon, const char *main_socket)
{
    char *parent = daemon->class_socket_parent, folder[PATH_MAX / 4] = "";

    if (strcmp(main_socket, SYSTEM_SOCKET) == 0)
        snprintf(parent, PATH_MAX, SYSTEM_CLASS_SOCKETS);
    else if (main_socket[0] != '/' && getcwd(folder, sizeof(folder)))
        snprintf(parent, PATH_MAX, "%s/%s.classes", folder, main_socket);
    else
        snprintf(parent, PATH_MAX, "%s.classes", main_socket);
    class_sockets_update(daemon);
}

void class_sockets_close(struct daemon *daemon)
{
    list_for_each_safe (entry, &daemon->class_sockets, struct class_socket, in_daemon)
        close_one(entry);
}

const char *class_socket_folder(const struct daemon *daemon, const char *class_name)
{
    const struct class_socket *entry = find(daemon, class_name);

    return entry ? entry->folder : "";
}
