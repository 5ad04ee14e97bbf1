#include "daemon/config/cgroup_pattern.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

int cgroup_pattern_check(const char *pattern, struct reason *why)
{
    size_t length = strlen(pattern);

    if (pattern[0] != '/' || !text_is_plain(pattern))
        return fail(why, -EINVAL, "write a path from the root, as in /proc/PID/cgroup");
    if (strncmp(pattern, "/sys/fs/cgroup/", strlen("/sys/fs/cgroup/")) == 0)
        return fail(why, -EINVAL, "leave out /sys/fs/cgroup");
    if (strstr(pattern, "//") || (length > 1 && pattern[length - 1] == '/'))
        return fail(why, -EINVAL, "it has an empty name; cgroups below the path match anyway");
    if (strstr(pattern, "**") || strpbrk(pattern, "?["))
        return fail(why, -EINVAL, "the one wildcard is *, within a name");
    return 0;
}

/* Appends a star's text and a slash. cgroup_pattern_match() removes the final slash. */
static void capture(struct cgroup_captures *captures, const char *from, const char *to)
{
    size_t used = strlen(captures->text);

    snprintf(captures->text + used, sizeof(captures->text) - used, "%.*s/", (int)(to - from), from);
}

/*
 * Matches one component of a path. The literal text after the last star must end the name. The text
 * after any other star matches at its first occurrence.
 */
static bool match_name(const char *pattern, const char *name, const char *end,
                       struct cgroup_captures *captures)
{
    size_t length = strcspn(pattern, "*/");

    if ((size_t)(end - name) < length || memcmp(pattern, name, length) != 0)
        return false;
    name += length;
    for (pattern += length; *pattern == '*'; pattern += length) {
        const char *found;

        length = strcspn(++pattern, "*/");
        if ((size_t)(end - name) < length)
            return false;
        found = pattern[length] == '*' ? name : end - length;
        found = memmem(found, (size_t)(end - found), pattern, length);
        if (!found)
            return false;
        capture(captures, name, found);
        name = found + length;
    }
    return name == end;
}

bool cgroup_pattern_match(const char *pattern, const char *path, struct cgroup_captures *captures)
{
    size_t length;

    captures->text[0] = '\0';
    while (pattern[0] == '/' && pattern[1]) {
        const char *end = *path == '/' ? path + 1 + strcspn(path + 1, "/\n") : path;

        if (end - path < 2 || !match_name(pattern + 1, path + 1, end, captures))
            return false;
        pattern = strchrnul(pattern + 1, '/');
        path = end;
    }
    length = strlen(captures->text);
    if (length)
        captures->text[length - 1] = '\0';
    return true;
}
