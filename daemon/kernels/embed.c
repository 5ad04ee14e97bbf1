#include "daemon/kernels/embed.h"

#include <string.h>

#include "base/util.h"

EMBED_FILE(builtin_ptx, "builtin.ptx");
EMBED_FILE(builtin_gfx906, "builtin.gfx906.co");
EMBED_FILE(builtin_gfx90a, "builtin.gfx90a.co");
EMBED_FILE(builtin_gfx942, "builtin.gfx942.co");
EMBED_FILE(builtin_gfx1030, "builtin.gfx1030.co");
EMBED_FILE(builtin_gfx1100, "builtin.gfx1100.co");
EMBED_FILE(builtin_gfx1201, "builtin.gfx1201.co");

const struct embedded_file *builtin_code_object(const char *architecture)
{
    static const struct {
        const char *architecture;
        const struct embedded_file *file;
    } objects[] = {
        { "gfx906", &builtin_gfx906 },   { "gfx90a", &builtin_gfx90a },
        { "gfx942", &builtin_gfx942 },   { "gfx1030", &builtin_gfx1030 },
        { "gfx1100", &builtin_gfx1100 }, { "gfx1201", &builtin_gfx1201 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
        if (strcmp(objects[i].architecture, architecture) == 0)
            return objects[i].file;
    return NULL;
}
