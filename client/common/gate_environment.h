/* The variables through which `gpuarbctl run` configures the gate. Child processes inherit them. */
#pragma once

/* The gate's folder is in the folder that holds libgpuarb-client.so. */
#define GATE_FOLDER "gpuarb"
#define GATE_FILE "libgpuarb-gate.so"           /* the stub, which is the file to preload */
#define GATE_MAIN_FILE "libgpuarb-gate-main.so" /* what the stub loads, from the same folder */

#define RUN_ID_VARIABLE "GPUARB_RUN"
#define RUN_LEADER_VARIABLE "GPUARB_RUN_LEADER" /* the pid of `gpuarbctl run` */
#define CONTRACT_VARIABLE "GPUARB_CONTRACT" /* see proto/contract_text.h; users may set it too */
#define GATE_STRICT_VARIABLE "GPUARB_GATE_STRICT"
#define GATE_SWAPPABLE_VARIABLE "GPUARB_GATE_SWAPPABLE"
#define GATE_MPS_VARIABLE "GPUARB_GATE_NEEDS_MPS" /* the limit on CUs depends on MPS */
