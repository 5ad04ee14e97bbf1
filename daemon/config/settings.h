/* The configuration in force: the file, under the command line's flags, as last read. */
#pragma once

#include "daemon/config/config.h"

struct settings_flags {
    const char *config, *socket;
    int backend, policy; /* -1 where not given */
};

struct settings {
    struct settings_flags flags;
    struct config first; /* later ones borrow from it what only a restart can change */
    struct config *current;
};

/* Call settings_free() whatever comes back. */
int settings_load(struct settings *settings, const struct settings_flags *flags,
                  struct reason *why);
void settings_free(struct settings *settings);

/* The file's name, or words for there being none. */
const char *settings_source(const struct settings *settings);

/* Reads the file again. Another thread may call this. */
int settings_read_next(const struct settings *settings, struct config **next, struct reason *why);

/* Those that have changed in the file, but keep their old values until a restart. */
struct deferred_keys {
    const char *keys[16];
    size_t count;
};

/* Takes next, and frees the configuration that it replaces. */
struct deferred_keys settings_adopt(struct settings *settings, struct config *next);
