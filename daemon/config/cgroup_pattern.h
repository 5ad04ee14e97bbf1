/*
 * A pattern is a path from the root, in which '*' stands for any text within one name. It matches a
 * cgroup and all below it. No wildcard spans names, so the cgroups that a job makes inside its own
 * cannot make it pass for another job.
 */
#pragma once

#include <stdbool.h>

#include "base/reason.h"

/* What the stars stood for, joined by slashes. Cut short if it is longer than any name can be. */
struct cgroup_captures {
    char text[128];
};

int cgroup_pattern_check(const char *pattern, struct reason *why);

/* The path ends at a newline, or with the string. */
bool cgroup_pattern_match(const char *pattern, const char *path, struct cgroup_captures *captures);
