/* Diagnostics for the library and the gate, which run inside other people's programs. */
#pragma once

#include <stdbool.h>

/* Returns whether the comma-separated list in $GPUARB_DEBUG contains the word. */
bool debug_wants(const char *word);

/* Bypasses stdio, and raises no SIGPIPE if standard error is a pipe without a reader. */
void write_to_stderr(const char *text);
