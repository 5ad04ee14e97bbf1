/*
 * Tells a process in a container from one beside the daemon. The kernel has no notion of a
 * container, so two processes count as being in the same one if they have the same pid namespace,
 * uid map and root file system. Other mounts and namespaces are ignored, because systemd gives
 * those to ordinary services.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Whether the process is in the daemon's container, or in that of pid 1, which is the host if the
 * daemon's container shares the host's pids. The process must be visible in the daemon's pid
 * namespace, and pid is its number in /proc. Returns false if /proc does not tell.
 */
bool container_is_ours(pid_t pid);

/* Returns a number that tells the process's container from all others that exist now, or 0. */
unsigned long container_root_mount(pid_t pid);
