/*
 * INVARIANT(condition) states something that only a bug in gpuarb can make false. Never use it on
 * input from a client. The sanitizer and fuzz builds abort if the condition is false. The plain
 * build compiles the condition but never evaluates it, so the condition must have no side effects.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

/* The Makefile sets this to 1 whenever SANITIZE is set. */
#ifndef CHECK_INVARIANTS
#define CHECK_INVARIANTS 0
#endif

#define INVARIANT(condition)                                                                       \
    (CHECK_INVARIANTS && !(condition) ? invariant_broken(__FILE__, __LINE__, #condition) : (void)0)

static inline _Noreturn void invariant_broken(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}
