/*
 * The interface between the stub, which is preloaded, and the gate, which the stub loads. The stub
 * has the place in the loader's search order, so the gate asks the stub about that order. A process
 * that has run since before an upgrade loads the new gate through its old stub, so these exports
 * may be added to but never changed.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

/* POSIX allows this cast from an object pointer to a function pointer, though ISO C does not. */
#define AS_FUNCTION(type, address) (__extension__(type)(address))

typedef void *dlsym_function(void *handle, const char *symbol);
typedef void *dlvsym_function(void *handle, const char *symbol, const char *version);

/* The stub's exports */

EXPORTED const struct link_map *gpuarb_stub_object(void);

/* Calls the C library's dlsym(). RTLD_NEXT then means the next library after the stub. */
EXPORTED void *gpuarb_stub_libc_dlsym(void *handle, const char *symbol);

/* Calls the dlsym() that follows the stub's, or that dlvsym() if there is a version. */
EXPORTED void *gpuarb_stub_next_dlsym(void *handle, const char *symbol, const char *version);

/* Returns the value that a GPUARB_ variable had at the program's start, or else its value now. */
EXPORTED char *gpuarb_stub_getenv(const char *name);

/*
 * Whether this thread is inside the gate. Hooked calls that it makes from there pass through.
 *
 * Every launch reads this, so it must be in static TLS. It is the stub's, because a program may
 * have used up the static TLS for later libraries by the time that the gate is loaded.
 */
extern EXPORTED _Thread_local bool gate_entered __asm__("gpuarb_stub_gate_entered")
    __attribute__((tls_model("initial-exec")));

/* The gate's exports */

struct look_up {
    bool answered; /* if not, the stub passes the look-up on as if it had never seen it */
    void *address;
};

/* Sees each dlsym() or dlvsym() of a name that may be a driver's. The version may be NULL. */
EXPORTED struct look_up gpuarb_gate_look_up(void *handle, const char *symbol, const char *version,
                                            const void *caller);

/* The ways in which a program can reach a driver without the gate. */
enum bypass {
    BYPASS_DLMOPEN,
    BYPASS_DEEPBIND,
    BYPASS_DLSYM,
};

/* Warns, or under --strict exits. `file` is the library that is to blame, or the driver. */
EXPORTED void gpuarb_gate_bypassed(enum bypass bypass, const char *file);

/* How the file names of the drivers start. */
#define CUDA_FILE_PREFIX "libcuda.so"
#define HIP_FILE_PREFIX "libamdhip64"
#define NVML_FILE_PREFIX "libnvidia-ml.so"
