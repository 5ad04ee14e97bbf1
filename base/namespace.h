/* Identifies pid namespaces, since pids can only be compared within one namespace. */
#pragma once

#include <stdint.h>

#define HOST_PID_NAMESPACE UINT64_C(0xeffffffc) /* the kernel's PROC_PID_INIT_INO */

/* Returns the inode number of this process's pid namespace, or 0. proc is the path of /proc. */
uint64_t pid_namespace(const char *proc);

/* The same for the namespace that a link in /proc refers to. */
uint64_t pid_namespace_of_link(const char *path);
