/*
 * A result file that appears whole or not at all. It is written as a draft beside its target and
 * renamed on commit, so a failure or a signal leaves any earlier file as it was. A signal that
 * kills the process leaves the draft behind. "-", a pipe and a device are written directly.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/reason.h"

struct output_file {
    FILE *stream;
    const char *path; /* borrowed */
    char *target;     /* the file to replace, with links resolved; NULL when writing in place */
    char *draft;      /* the temporary file; NULL once it is renamed */
};

int output_file_open(struct output_file *file, const char *path, struct reason *why);

/* Reports any error in writing the stream, and closes it either way. */
int output_file_commit(struct output_file *file, struct reason *why);

/* Removes the draft. Does nothing if the file is zeroed, is committed or failed to open. */
void output_file_discard(struct output_file *file);

/* Whether both paths lead to one regular file. */
bool paths_are_one_file(const char *a, const char *b);
