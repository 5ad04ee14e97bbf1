/* Asks each vendor's driver for the processes on a GPU. */
#pragma once

#include "client/status/processes/processes.h"

/* These functions call gpu_processes_add() for each process on the device. */
int gpu_processes_add_nvidia(struct gpu_processes *processes, const Gpuarb__Device *device,
                             struct reason *why);
int gpu_processes_add_kfd(struct gpu_processes *processes, const Gpuarb__Device *device,
                          const char *topology, struct reason *why);

/* A process that is added twice counts once. */
int gpu_processes_add(struct gpu_processes *processes, uint32_t device, uint32_t pid,
                      uint64_t memory_bytes, struct reason *why);
