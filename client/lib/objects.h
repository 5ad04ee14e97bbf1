/* What the rest of the library needs from objects.c. */
#pragma once

#include "client/lib/client.h"

/*
 * Maps an imported host buffer until its handle is released. memfd is -1 if the descriptor was
 * lost. On an error, this releases the handle.
 */
int objects_map_import(gpuarb_client *client, const Gpuarb__Imported *imported, int memfd,
                       void **data, struct reason *why);
