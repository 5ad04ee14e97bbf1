/* Prints the name of the first GPU back end that has a device. Exits 1, saying why, if none has. */
#include <stdio.h>

#include "daemon/backend/backend.h"

int main(void)
{
    static const char *const names[] = { "hip", "cuda" };
    static struct device_info devices[DEVICES_MAX];
    const struct backend_options options = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct backend *backend = backend_named(names[i]);
        struct reason why = { "not in this build" };

        if (backend && backend->probe(&options, devices, &why) > 0) {
            fprintf(stderr, "%s: %s (%s)\n", names[i], devices[0].name, devices[0].architecture);
            puts(names[i]);
            return 0;
        }
        fprintf(stderr, "%s: %s\n", names[i], why.text);
    }
    return 1;
}
