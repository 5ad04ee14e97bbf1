/* What the kubelet adds to a container that has a slot: the gate, the class's socket and the GPU.
 */
#pragma once

#include "client/kubernetes/message.h"
#include "proto/gpuarb.pb-c.h"

struct allocation_settings {
    const char *gate_folder; /* on the host */
    bool nvidia_by_cdi;
};

/* Fails if the gate's folder lacks a file that containers need. */
int allocation_check_gate(const struct allocation_settings *settings, struct reason *why);

/* What these functions add points into the arena and into their other arguments. */
void allocation_add_gate(Kubelet__Allocation *allocation,
                         const struct allocation_settings *settings, const char *socket_folder,
                         struct arena *arena);
int allocation_add_gpu(Kubelet__Allocation *allocation, const struct allocation_settings *settings,
                       const Gpuarb__Device *gpu, struct arena *arena, struct reason *why);
