#include "daemon/config/pod_name.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Neither name can contain an underscore. */
static bool read_entry(const char *entry, const char *uid, struct pod_name *found)
{
    const char *first = strchr(entry, '_'), *last = strrchr(entry, '_');

    if (first == last || strcmp(last + 1, uid) != 0 || !text_is_plain(entry))
        return false;
    snprintf(found->in_namespace, sizeof(found->in_namespace), "%.*s", (int)(first - entry), entry);
    snprintf(found->name, sizeof(found->name), "%.*s", (int)(last - first - 1), first + 1);
    return true;
}

int pod_name_find(const char *folder, const char *uid, struct pod_name *found, struct reason *why)
{
    DIR *listing = opendir(folder);
    const struct dirent *entry;
    bool is_there = false;

    if (!listing)
        return fail_errno(why, "cannot read %s", folder);
    while (!is_there && (entry = readdir(listing)))
        is_there = read_entry(entry->d_name, uid, found);
    closedir(listing);
    return is_there ? 0 : fail(why, -ENOENT, "%s has no folder for it", folder);
}
