/*
 * Three read-only mounts give a container a class: the gate's folder, a list that preloads the
 * gate, and the folder of the class's socket. Unlike $LD_PRELOAD, the list leaves the image's own
 * variable alone. The other two are folders, so that an upgrade or a restart shows through.
 */
#pragma once

#define PRELOAD_LIST_FILE                                                                          \
    "ld.so.preload" /* in the gate's folder; a copy of configs/ld.so.preload */

#define CONTAINER_GATE_FOLDER "/run/gpuarb-gate" /* as that list has it */
#define CONTAINER_PRELOAD_LIST "/etc/ld.so.preload"
#define CONTAINER_SOCKET_FOLDER "/run/gpuarb"
