/* A real gpuarbd in a thread of the fuzzer, with real workers on the CPU back end. */
#pragma once

#define HOST_TENANT "fuzz" /* of every client */

/* Returns the daemon's socket path. A worker runs this same program, and never returns from here.
 */
const char *host_daemon(int argc, char **argv);
