/*
 * A program that uses no GPU, and prints what a preloaded library could have disturbed. Given a
 * library instead, it loads that privately, as Python loads an extension, and calls its main().
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_owner(const char *what, const void *address)
{
    Dl_info info;

    if (address && dladdr(address, &info))
        printf("%s is in %s\n", what, basename(info.dli_fname));
    else
        printf("%s is missing, %s\n", what, dlerror() ? "with an error" : "with no error");
}

static void print_status(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];

    while (status && fgets(line, sizeof(line), status))
        if (strstr(line, "Threads:") || strstr(line, "SigBlk:") || strstr(line, "SigIgn:") ||
            strstr(line, "SigCgt:"))
            fputs(line, stdout);
    if (status)
        fclose(status);
    printf("the next descriptor is %d\n", dup(STDOUT_FILENO));
}

int main(int argc, char **argv)
{
    static const char *const symbols[] = {
        "cuLaunchKernel", "cuGetProcAddress_v2", "hipLaunchKernel", "cublasCreate_v2",
        "cudnnCreate",    "curl_easy_init",      "cuserid",
    };

    if (argc > 1) {
        void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        int (*its_main)(int, char **) =
            library ? __extension__(int (*)(int, char **)) dlsym(library, "main") : NULL;

        return its_main ? its_main(argc - 1, argv + 1) : printf("%s\n", dlerror());
    }
    for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++)
        print_owner(symbols[i], dlsym(RTLD_DEFAULT, symbols[i]));

    /* RTLD_NEXT finds the gate itself only if dlsym() sees this program as its caller. */
    fprintf(stderr, "%s",
            dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym")
                ? ""
                : "RTLD_NEXT was taken from the wrong caller\n");
    print_status();
    return 7;
}
