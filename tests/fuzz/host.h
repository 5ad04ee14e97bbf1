/* A real gpuarbd in a thread of the fuzzer, with real workers on the CPU back end. */
#pragma once

/* Returns its private socket. In a worker, which is this program again, it never returns. */
const char *host_daemon(int argc, char **argv);
