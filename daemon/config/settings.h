/* The configuration in force: the file as it was last read, overridden by the daemon's flags. */
#pragma once

#include "daemon/config/config.h"

struct settings_flags {
    const char *config, *socket;
    int backend, policy; /* -1 where not given */
};

struct settings {
    struct settings_flags flags;
    struct config first; /* as read at start-up; the keys that need a restart keep these values */
    struct config reloaded; /* as read by the last reload, if there was one */
    struct config *current; /* one of those two */
};

/* Call settings_free() afterwards, even after an error. */
int settings_load(struct settings *settings, const struct settings_flags *flags,
                  struct reason *why);
void settings_free(struct settings *settings);

/* For messages: the file's path, or "the default configuration". */
const char *settings_source(const struct settings *settings);

/* Reads the file and applies the flags. Any thread may call this. Free config afterwards. */
int settings_read(struct config *config, const struct settings_flags *flags, struct reason *why);

/* The keys that have changed in the file, but keep their old values until a restart. */
struct deferred_keys {
    const char *keys[16];
    size_t count;
};

/* Moves next into the settings, puts it in force, and frees the configuration that it replaces. */
struct deferred_keys settings_adopt(struct settings *settings, const struct config *next);
