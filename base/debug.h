/* For code that runs inside other people's programs, and has something to say. */
#pragma once

#include <stdbool.h>

/* Whether $GPUARB_DEBUG, a list with commas, has the word. */
bool debug_wants(const char *word);

/* Goes around stdio, and raises no SIGPIPE: it may be a pipe that nobody reads any more. */
void write_to_stderr(const char *text);
