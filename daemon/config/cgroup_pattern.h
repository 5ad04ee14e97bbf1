/*
 * A pattern is a path from the root, in which '*' matches any text within one component. A pattern
 * matches a cgroup and all the cgroups below it. No wildcard spans components, so a job cannot pose
 * as another job by creating cgroups inside its own.
 */
#pragma once

#include <stdbool.h>

#include "base/reason.h"

/* The texts that the stars matched, joined by slashes. Truncated only if too long for a tenant. */
struct cgroup_captures {
    char text[128];
};

int cgroup_pattern_check(const char *pattern, struct reason *why);

/* The path ends at the first newline or at the end of the string. */
bool cgroup_pattern_match(const char *pattern, const char *path, struct cgroup_captures *captures);
