/*
 * A result that appears whole or not at all. Until it is committed it has no name, so a failure or
 * a signal leaves any earlier file as it was. "-", a pipe and a device are written as they are.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/reason.h"

struct output_file {
    FILE *stream;
    const char *path; /* borrowed */
    char *target;     /* the file to replace, past any links; NULL when writing in place */
    char *temporary;  /* a name beside it */
    bool named;       /* the stream has that name now */
};

int output_file_open(struct output_file *file, const char *path, struct reason *why);

/* Reports any error in writing the stream, and closes it either way. */
int output_file_commit(struct output_file *file, struct reason *why);

/* Harmless on a file that is zeroed, committed or failed to open. */
void output_file_discard(struct output_file *file);

/* Whether both paths lead to one regular file. */
bool paths_are_one_file(const char *a, const char *b);
