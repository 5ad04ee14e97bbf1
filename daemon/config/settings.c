#include "daemon/config/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/packet.h"

/* An unreadable file counts as existing, so that loading fails instead of using the defaults. */
static bool may_exist(const char *path)
{
    return access(path, F_OK) == 0 || errno != ENOENT;
}

static bool find_users_file(char path[PATH_MAX])
{
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

    if (folder && *folder)
        snprintf(path, PATH_MAX, "%s/gpuarb/gpuarbd.json", folder);
    else if (home && *home)
        snprintf(path, PATH_MAX, "%s/.config/gpuarb/gpuarbd.json", home);
    else
        return false;
    return access(path, F_OK) == 0;
}

static const char *choose_file(const struct settings_flags *flags, char room[PATH_MAX])
{
    if (flags->config)
        return flags->config;
    if (geteuid() != 0 && find_users_file(room))
        return room;
    return may_exist(SYSTEM_CONFIG) ? SYSTEM_CONFIG : NULL;
}

const char *settings_source(const struct settings *settings)
{
    return *settings->current->path ? settings->current->path : "the default configuration";
}

int settings_read(struct config *config, const struct settings_flags *flags, struct reason *why)
{
    struct sockaddr_un address;
    char room[PATH_MAX];
    int r = config_load(config, choose_file(flags, room), why);

    if (r < 0)
        return r;
    if (flags->socket)
        config->socket = flags->socket;
    if (flags->backend >= 0)
        config->backend = backend_choices[flags->backend];
    if (flags->policy >= 0)
        config->policy = policy_table[flags->policy];
    return config->socket ? socket_address(&address, config->socket, why) : 0;
}

int settings_load(struct settings *settings, const struct settings_flags *flags, struct reason *why)
{
    int r;

    *settings = (struct settings){ .flags = *flags, .current = &settings->first };
    r = settings_read(&settings->first, flags, why);
    if (r < 0)
        return r;
    config_warnings_log(&settings->first.warnings); /* before "log_level" can hide them */
    log_set_level((enum log_level)settings->first.log_level);
    return 0;
}

void settings_free(struct settings *settings)
{
    config_free(&settings->reloaded);
    config_free(&settings->first);
}

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static bool same_devices(const struct config *a, const struct config *b)
{
    for (size_t i = 0; i < DEVICES_MAX; i++)
        if (!same_text(a->devices[i], b->devices[i]))
            return false;
    return true;
}

static void defer_unless_same(struct deferred_keys *deferred, const char *key, bool same)
{
    if (!same)
        deferred->keys[deferred->count++] = key;
}

static struct deferred_keys defer_restart_keys(struct config *next, const struct config *first)
{
    const struct backend_options *cpu = &first->backend_options;
    struct deferred_keys deferred = { 0 };

    defer_unless_same(&deferred, "socket", same_text(next->socket, first->socket));
    defer_unless_same(&deferred, "backend", same_text(next->backend, first->backend));
    defer_unless_same(&deferred, "devices", same_devices(next, first));
    defer_unless_same(&deferred, "max_blocking", next->max_blocking_ns == first->max_blocking_ns);
    defer_unless_same(&deferred, "cpu", memcmp(&next->backend_options, cpu, sizeof(*cpu)) == 0);
    defer_unless_same(&deferred, "locks",
                      memcmp(&next->locks, &first->locks, sizeof(first->locks)) == 0);

    next->socket = first->socket;
    next->backend = first->backend;
    memcpy((void *)next->devices, (const void *)first->devices, sizeof(next->devices));
    next->device_count = first->device_count;
    next->max_blocking_ns = first->max_blocking_ns;
    next->backend_options = *cpu;
    next->locks = first->locks;
    return deferred;
}

struct deferred_keys settings_adopt(struct settings *settings, const struct config *next)
{
    config_free(&settings->reloaded);
    memcpy(&settings->reloaded, next, sizeof(*next)); /* with the padding, which memcmp() reads */
    settings->current = &settings->reloaded;
    log_set_level((enum log_level)next->log_level);
    return defer_restart_keys(settings->current, &settings->first);
}
