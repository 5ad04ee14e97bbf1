#include <unistd.h>

#include "daemon/server/config.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_file file = input_file(data, size);
    struct reason why = { "" };
    struct config config;

    if (accepted(config_load(&config, file.path, &why), &why))
        require(config.default_timeout_ns > 0 && config.default_timeout_ns <= config.max_timeout_ns,
                "the timeouts disagree");
    config_free(&config);
    close(file.fd);
    return 0;
}
