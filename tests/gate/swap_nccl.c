/* Stands in for libnccl.so.2, which looks the driver up only when it is first used. */
#include <dlfcn.h>
#include <stddef.h>

int use_library(void);

int use_library(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    return !driver || !dlsym(driver, "cuGetProcAddress");
}
