#include "daemon/kernels/embed.h"

EMBED_MODULE(builtin_ptx, "builtin.ptx");
EMBED_CODE_OBJECTS(builtin);

const struct embedded_file *builtin_code_object(const char *architecture)
{
    return find_code_object(builtin_code_objects, architecture);
}
