/*
 * A progress line for slow work. The line appears only if standard error is a terminal and the work
 * lasts a while. A thread redraws the line, so work that cannot count its steps still shows its
 * name and how long it has taken. Print nothing between progress_begin() and progress_end().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Calls may nest. Only the outermost work is shown, and its name is borrowed until it ends. */
void progress_begin(const char *name);
void progress_end(void);

/* Like progress_begin(), for work that writes to `out`. Shows nothing if `out` is a terminal. */
void progress_begin_writing(FILE *out);

/* Renames the work when its next phase starts. */
void progress_rename(const char *name);

/* Whether the line needs a new figure, for callers whose figure is costly to compute. */
bool progress_is_due(void);

/* Does nothing if the total is not above 0. */
void progress_set(int64_t done, int64_t total);

/* Returns the total for reading a descriptor: its file's size, or 0 if that is not known. */
int64_t progress_file_size(int fd);
