/* /etc/ld.so.preload puts the gate's stub into gpuarbd too, and gpuarbd must never be gated. */
#pragma once

/* The stub exports this function. After the call, it never loads the gate into the process. */
void gpuarb_stub_stay_out(void);
