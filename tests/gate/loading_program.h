/* What loading_program.c, the libraries that it loads, and their tests agree on. */
#pragma once

enum {
    SHIM_RESULT = 7000,
    NOT_FOUND = 9999, /* the result of a function that could not be looked up */
};

/* The plugins export these. Each launches a kernel and waits for it. */
unsigned plugin_launch(void);
unsigned plugin_launch_next(void);
