#include "daemon/kernels/embed.h"

EMBED_MODULE(builtin_ptx, "builtin.ptx");
EMBED_MODULE(builtin_hipfb, "builtin.hipfb");
