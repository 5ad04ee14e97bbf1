/* What `gpuarbctl run` tells the gate. Children inherit it. */
#pragma once

/* Beside libgpuarb-client.so. */
#define GATE_FOLDER "gpuarb"
#define GATE_FILE "libgpuarb-gate.so"

#define GATE_CONTRACT_VARIABLE "GPUARB_GATE_CONTRACT" /* a Contract, encoded, in hexadecimal */
#define GATE_STRICT_VARIABLE "GPUARB_GATE_STRICT"
#define GATE_OVERLAP_VARIABLE "GPUARB_GATE_MAY_OVERLAP" /* the user has left that open */
#define GATE_MPS_VARIABLE "GPUARB_GATE_NEEDS_MPS"       /* only MPS keeps it to its CUs */

enum {
    GATE_CONTRACT_BYTES_MAX = 1024,
};
