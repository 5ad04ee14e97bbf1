/*
 * An output file that is replaced atomically. The output goes to a temporary file, which has no
 * name if the file system allows that, so a failure or a signal leaves any earlier file as it was.
 * Streams are written directly: "-" (standard output), pipes, devices, and files that the shell has
 * opened, such as /dev/stdout and /dev/fd/3.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/reason.h"

struct output_file {
    FILE *stream;
    const char *path; /* borrowed */
    char *target;     /* the file to replace, with links resolved; NULL if written directly */
    char *temporary;  /* the temporary file's name, in the target's folder */
    bool named;       /* the temporary file exists under that name */
};

int output_file_open(struct output_file *file, const char *path, struct reason *why);

/* Flushes the stream and replaces the target. Closes the file, even after a failure. */
int output_file_commit(struct output_file *file, struct reason *why);

/*
 * Closes the file without replacing the target. Also safe on a file that is zeroed, committed or
 * failed to open.
 */
void output_file_discard(struct output_file *file);

bool output_is_stream(const char *path);

/* Whether writing to the path would mix with what the program prints. NULL is no path. */
bool output_is_stdout(const char *path);

/*
 * Opens a path for output that must be readable while it grows. A stream continues where the shell
 * left it, and any other file is emptied. Returns a new descriptor, or -1 with errno set.
 */
int output_open_directly(const char *path);

/* Returns whether both paths lead to the same regular file. */
bool paths_are_one_file(const char *a, const char *b);
