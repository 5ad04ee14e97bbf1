/* The variables through which `gpuarbctl run` configures the gate. Child processes inherit them. */
#pragma once

/* The gate's folder is in the folder that holds libgpuarb-client.so. */
#define GATE_FOLDER "gpuarb"
#define GATE_FILE "libgpuarb-gate.so"

#define RUN_ID_VARIABLE "GPUARB_RUN"
#define RUN_LEADER_VARIABLE "GPUARB_RUN_LEADER"       /* the pid of `gpuarbctl run` */
#define GATE_CONTRACT_VARIABLE "GPUARB_GATE_CONTRACT" /* a packed Contract message, in hex */
#define GATE_STRICT_VARIABLE "GPUARB_GATE_STRICT"
#define GATE_SWAPPABLE_VARIABLE "GPUARB_GATE_SWAPPABLE"
#define GATE_OVERLAP_VARIABLE "GPUARB_GATE_MAY_OVERLAP" /* the gate may turn overlap on */
#define GATE_MPS_VARIABLE "GPUARB_GATE_NEEDS_MPS"       /* the limit on CUs depends on MPS */

enum {
    GATE_CONTRACT_BYTES_MAX = 1024,
};
