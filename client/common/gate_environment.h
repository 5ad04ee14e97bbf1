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

/* The variables with which the drivers keep a program to its CUs. */
#define MPS_PERCENT_VARIABLE "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
#define ROCR_MASK_VARIABLE "HSA_CU_MASK"

/*
 * Each driver variable that a run sets has a copy under this prefix. A run inside that run can then
 * tell the outer run's settings from the user's, and the gate can tell that a setting was lost.
 */
#define COPY_PREFIX "GPUARB_SET_"
