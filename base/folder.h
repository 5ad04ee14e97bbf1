/* Makes the folders in which programs put their sockets and files. */
#pragma once

#include "base/reason.h"

/* Makes the folder that holds `path`, unless it exists. The folder's own parent must exist. */
int folder_make_for(const char *path, struct reason *why);
