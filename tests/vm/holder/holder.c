/* A hosted client that keeps a buffer, and runs jobs until its input ends. Any failure ends it. */
#include <gpuarb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "holder: %s\n", gpuarb_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    const struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .name = "holder");
    const struct gpuarb_step step = GPUARB_LAUNCH(.kernel = "noop", .block = { 1 });
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_client *client;
    gpuarb_buffer buffer;
    gpuarb_queue queue;
    gpuarb_job job;

    check(gpuarb_connect(NULL, &client));
    check(gpuarb_queue_open(client, &contract, &queue, NULL));
    check(gpuarb_device_alloc(client, queue, 1 << 20, &buffer));
    do {
        check(gpuarb_submit(client, queue, &step, 1, NULL, &job));
        check(gpuarb_wait(client, job, GPUARB_FOREVER, &receipt));
    } while (receipt.outcome == GPUARB_OK && !poll(&(struct pollfd){ .events = POLLIN }, 1, 200));
    gpuarb_disconnect(client);
    return receipt.outcome != GPUARB_OK;
}
