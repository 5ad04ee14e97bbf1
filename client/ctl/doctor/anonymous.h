/* Takes the names of users and of the host out of text that is to be published. */
#pragma once

struct anonymous {
    char text[512];
};

/*
 * Returns a copy with "USER", "HOST" and "PATH" in place of people's user names, this machine's
 * name, and any path outside the system's own folders.
 */
struct anonymous anonymous_copy(const char *text);
