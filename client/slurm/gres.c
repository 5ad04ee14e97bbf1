#include "client/slurm/gres.h"

#include <stdlib.h>
#include <string.h>

#define SHARD "shard:"

/* The count is the last field. Slurm writes a multiple of 1,024 with a K. */
static uint32_t count_of(const char *item, size_t length)
{
    const char *colon = memrchr(item, ':', length);
    char *unit;
    unsigned long count = strtoul(colon + 1, &unit, 10);

    return (uint32_t)(*unit == 'K' ? count * 1024 : count);
}

uint32_t gres_count_shards(const char *list)
{
    uint32_t total = 0;

    while (list && *list) {
        size_t length = strcspn(list, ",(");

        if (strncmp(list, SHARD, strlen(SHARD)) == 0)
            total += count_of(list, length);
        list += length;
        if (*list == '(') /* the details may have commas and colons of their own */
            list = strchrnul(list, ')');
        list += strspn(list, "),");
    }
    return total;
}
