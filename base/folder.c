#include "base/folder.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int folder_make_for(const char *path, struct reason *why)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof(copy), "%s", path);
    if (mkdir(dirname(copy), 0755) < 0 && errno != EEXIST)
        return fail_errno(why, "cannot make the folder of %s", path);
    return 0;
}
