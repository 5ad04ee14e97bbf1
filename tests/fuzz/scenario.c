/*
 * Takes a scenario as far as is possible without a device: reads it, fits it and writes its
 * scripts.
 */
#include "client/lab/scenario/fit.h"
#include "tests/fuzz/fuzz.h"

static void write_scripts(const struct scenario_config *config)
{
    for (size_t i = 0; i < config->entry_count; i++) {
        struct reason why = { "" };
        struct script script;

        if (!config->entries[i].work.workload)
            continue;
        accepted(script_write(&script, &config->entries[i].work, &why), &why);
        script_free(&script);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct gpuarb_device devices[] = { { .cus = 132, .cu_granule = 2 },
                                                    { .cus = 60, .cu_granule = 1 },
                                                    { .cus = 3 } };
    struct input_file file = input_file(data, size);
    struct scenario_config config;
    struct reason why = { "" };

    if (accepted(scenario_config_load(&config, file.path, &why), &why) &&
        accepted(fit_masks(&config, &devices[size % ARRAY_SIZE(devices)], size % 2, &why), &why)) {
        write_scripts(&config);
        fit_work(&config, FIT_TIME_NS);
        fit_time(&config, FIT_TIME_NS, "--fit");
    }
    scenario_config_free(&config);
    close(file.fd);
    return 0;
}
