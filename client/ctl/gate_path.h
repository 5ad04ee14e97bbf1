/* Finds the files of the gate that belongs to this gpuarbctl. */
#pragma once

#include <limits.h>

#include "base/reason.h"

/* Gives the absolute path of a file in the gate's folder, or of the folder if the name is "". */
int gate_path(const char *name, char path[PATH_MAX], struct reason *why);
