/*
 * Brightens an image with the kernel of brighten.c, checks the result and prints the receipt.
 *
 *     make && build/bin/gpuarbd &
 *     build/examples/client build/kernels
 */
#include <gpuarb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PIXELS = 1920 * 1080,
    AMOUNT = 40,
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "client: %s\n", gpuarb_error());
        exit(1);
    }
}

/* Each back end needs the kernel in its own file format. */
static gpuarb_module load_kernel(gpuarb_client *client, gpuarb_queue queue, const char *folder)
{
    struct gpuarb_device device = GPUARB_EMPTY(gpuarb_device);
    gpuarb_module module;
    char path[4096];

    check(gpuarb_device_get(client, 0, &device));
    printf("device: %s (%s, %u CUs)\n", device.name, device.backend, device.cus);
    if (strcmp(device.backend, "cuda") == 0)
        snprintf(path, sizeof(path), "%s/brighten.ptx", folder);
    else if (strcmp(device.backend, "hip") == 0)
        snprintf(path, sizeof(path), "%s/brighten.%s.co", folder, device.architecture);
    else
        snprintf(path, sizeof(path), "%s/brighten.so", folder);
    /* A bundle also has generic code, for the AMD chips that have no file of their own. */
    if (strcmp(device.backend, "hip") == 0 && access(path, F_OK) != 0)
        snprintf(path, sizeof(path), "%s/brighten.hipfb", folder);
    check(gpuarb_module_load_file(client, queue, path, &module));
    return module;
}

/* One job: upload the image, run the kernel on it, and download it again. */
static gpuarb_job submit(gpuarb_client *client, gpuarb_queue queue, gpuarb_module module,
                         gpuarb_buffer host, gpuarb_buffer device)
{
    const uint32_t amount = AMOUNT, count = PIXELS;
    const struct gpuarb_arg args[] = {
        GPUARB_POINTER(device),
        GPUARB_VALUE(amount),
        GPUARB_VALUE(count),
    };
    const struct gpuarb_step steps[] = {
        GPUARB_COPY(.to = device, .from = host, .bytes = PIXELS),
        GPUARB_LAUNCH(.module = module, .kernel = "brighten", .elements = PIXELS, .args = args,
                      .arg_count = 3),
        GPUARB_COPY(.to = host, .from = device, .bytes = PIXELS),
    };
    gpuarb_job job;

    check(gpuarb_submit(client, queue, steps, 3, NULL, &job));
    return job;
}

static void print_receipt(const struct gpuarb_receipt *receipt)
{
    if (receipt->error < 0)
        printf("job %s: %s\n", gpuarb_outcome_name(receipt->outcome), receipt->reason);
    else
        printf("job %s: waited %.1f us, ran %.1f us, %.1f ms to spare\n",
               gpuarb_outcome_name(receipt->outcome),
               (double)(receipt->start_ns - receipt->release_ns) / 1e3,
               (double)(receipt->end_ns - receipt->start_ns) / 1e3,
               (double)(receipt->deadline_ns - receipt->end_ns) / 1e6);
}

int main(int argc, char **argv)
{
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "brighten", .deadline_ns = 100000000);
    struct gpuarb_receipt receipt = GPUARB_EMPTY(gpuarb_receipt);
    gpuarb_client *client;
    gpuarb_queue queue;
    gpuarb_module module;
    gpuarb_buffer host, device;
    void *memory;
    uint8_t *pixels;
    int right = 0;

    check(gpuarb_connect(NULL, &client));
    check(gpuarb_queue_open(client, &contract, &queue, NULL));
    module = load_kernel(client, queue, argc > 1 ? argv[1] : "build/kernels");
    check(gpuarb_device_alloc(client, queue, PIXELS, &device));
    check(gpuarb_host_alloc(client, queue, PIXELS, &host, &memory));
    pixels = (uint8_t *)memory;
    for (int i = 0; i < PIXELS; i++)
        pixels[i] = (uint8_t)i;

    check(
        gpuarb_wait(client, submit(client, queue, module, host, device), GPUARB_FOREVER, &receipt));
    print_receipt(&receipt);
    for (int i = 0; i < PIXELS; i++)
        right += pixels[i] == (i % 256 + AMOUNT > 255 ? 255 : i % 256 + AMOUNT);
    printf("%d of %d pixels are right\n", right, PIXELS);

    gpuarb_disconnect(client);
    return right == PIXELS ? 0 : 1;
}
