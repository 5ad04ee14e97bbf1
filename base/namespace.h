/* A pid means something only within its namespace. */
#pragma once

#include <stdint.h>

#define HOST_PID_NAMESPACE UINT64_C(0xeffffffc) /* the kernel's PROC_PID_INIT_INO */

/* This process's, by the proc file system at that path. 0 if it cannot be told. */
uint64_t pid_namespace(const char *proc);
