/*
 * A robot's pipeline as three processes with one deadline. The camera uploads each frame, the
 * detector scales it, and the planner downloads and checks the result.
 *
 *     export GPUARB_CONTEXT=robot
 *     pipeline camera | pipeline detector | pipeline planner
 *
 * The pipes carry only tokens. A stage passes its job's token on as soon as it has submitted the
 * job, so the whole chain is queued while the first job runs, and no lower work gets in between.
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT: C11 alone has no clock_gettime() */
#include <gpuarb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    FRAMES = 20,
    PERIOD_NS = 20000000,
    DEADLINE_NS = 15000000,
    PIXELS = 320 * 240,
    FRAME_BYTES = PIXELS * sizeof(float),
};

static const char *stage_name;
static gpuarb_client *client;
static gpuarb_queue queue;

/* What a stage tells the next about one frame. */
struct frame {
    gpuarb_job job;
    int64_t captured_ns;
};

static void quit(const char *reason)
{
    fprintf(stderr, "%s: %s\n", stage_name, reason);
    exit(1);
}

static void check(int result)
{
    if (result < 0)
        quit(gpuarb_error());
}

/* Each frame has its own part of every buffer. A real robot would reuse a ring of such parts. */
static uint64_t offset_of(int number)
{
    return (uint64_t)number * FRAME_BYTES;
}

static const char *read_line(void)
{
    static char line[GPUARB_TOKEN_BYTES + 1];

    if (!fgets(line, sizeof(line), stdin))
        quit("the stage before this one has stopped");
    return line;
}

static gpuarb_buffer make_output(void)
{
    char token[GPUARB_TOKEN_BYTES];
    gpuarb_buffer buffer;

    check(gpuarb_device_alloc(client, queue, offset_of(FRAMES), &buffer));
    check(gpuarb_buffer_export(client, buffer, token));
    printf("%s\n", token);
    fflush(stdout);
    return buffer;
}

static gpuarb_buffer take_input(void)
{
    gpuarb_buffer buffer;

    check(gpuarb_buffer_import(client, queue, read_line(), &buffer, NULL, NULL));
    return buffer;
}

static void pass_on(struct frame frame)
{
    char token[GPUARB_TOKEN_BYTES];

    check(gpuarb_job_export(client, frame.job, token));
    printf("%s\n%lld\n", token, (long long)frame.captured_ns);
    fflush(stdout);
}

static struct frame take_frame(void)
{
    struct frame frame;

    check(gpuarb_job_import(client, read_line(), &frame.job));
    frame.captured_ns = strtoll(read_line(), NULL, 10);
    return frame;
}

/* Queues this stage's job behind the previous stage's, if there is one. */
static struct frame submit(struct frame before, const struct gpuarb_step *steps, size_t count)
{
    const struct gpuarb_job_options options =
        GPUARB_INIT(gpuarb_job_options, .after = &before.job, .after_count = before.job ? 1U : 0U,
                    .deadline_at_ns = before.captured_ns + DEADLINE_NS);
    struct frame frame = before;

    check(gpuarb_submit(client, queue, steps, count, &options, &frame.job));
    return frame;
}

static struct gpuarb_receipt finish(struct frame frame)
{
    struct gpuarb_receipt receipt = GPUARB_EMPTY(gpuarb_receipt);

    check(gpuarb_wait(client, frame.job, GPUARB_FOREVER, &receipt));
    if (receipt.error < 0)
        quit(receipt.reason);
    return receipt;
}

/* A buffer's token expires with its exporter, so this waits until the next stage has exited. */
static void outlive_reader(void)
{
    struct pollfd output = { fileno(stdout), 0, 0 };

    poll(&output, 1, 10000);
}

static int64_t await_capture(void)
{
    struct timespec time = { 0, PERIOD_NS };

    nanosleep(&time, NULL);
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void be_camera(void)
{
    gpuarb_buffer images = make_output(), sensor;
    void *pixels;

    check(gpuarb_host_alloc(client, queue, FRAME_BYTES, &sensor, &pixels));
    for (int number = 0; number < FRAMES; number++) {
        const struct gpuarb_step upload = GPUARB_COPY(.to = images, .to_offset = offset_of(number),
                                                      .from = sensor, .bytes = FRAME_BYTES);
        struct frame frame = { 0, 0 };

        for (int i = 0; i < PIXELS; i++)
            ((float *)pixels)[i] = (float)(number + i);
        frame.captured_ns = await_capture();
        frame = submit(frame, &upload, 1);
        pass_on(frame);
        finish(frame);
    }
    outlive_reader();
}

static void be_detector(void)
{
    gpuarb_buffer images = take_input(), features = make_output();
    const uint32_t count = PIXELS;
    const float gain = 2;

    for (int number = 0; number < FRAMES; number++) {
        const struct gpuarb_arg args[] = {
            GPUARB_POINTER_AT(features, offset_of(number)),
            GPUARB_POINTER_AT(images, offset_of(number)),
            GPUARB_VALUE(gain),
            GPUARB_VALUE(count),
        };
        const struct gpuarb_step steps[] = {
            GPUARB_FILL(.to = features, .to_offset = offset_of(number), .bytes = FRAME_BYTES),
            GPUARB_LAUNCH(.kernel = "saxpy", .elements = PIXELS, .args = args, .arg_count = 4),
        };
        struct frame frame = submit(take_frame(), steps, 2);

        pass_on(frame);
        finish(frame);
    }
    outlive_reader();
}

static void be_planner(void)
{
    gpuarb_buffer features = take_input(), plan;
    void *values;

    check(gpuarb_host_alloc(client, queue, FRAME_BYTES, &plan, &values));
    for (int number = 0; number < FRAMES; number++) {
        const struct gpuarb_step download =
            GPUARB_COPY(.to = plan, .from = features, .from_offset = offset_of(number),
                        .bytes = FRAME_BYTES);
        struct frame frame = submit(take_frame(), &download, 1);
        struct gpuarb_receipt receipt = finish(frame);

        for (int i = 0; i < PIXELS; i++)
            if (((const float *)values)[i] != (float)(2 * (number + i)))
                quit("a result is wrong");
        printf("frame %2d: %s, %.2f ms after its capture\n", number,
               gpuarb_outcome_name(receipt.outcome),
               (double)(receipt.end_ns - frame.captured_ns) / 1e6);
    }
    printf("all %d frames are right\n", FRAMES);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } stages[] = { { "camera", be_camera },
                   { "detector", be_detector },
                   { "planner", be_planner } };

    for (size_t i = 0; argc == 2 && i < sizeof(stages) / sizeof(stages[0]); i++) {
        const struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .name = argv[1]);

        if (strcmp(argv[1], stages[i].name) != 0)
            continue;
        stage_name = argv[1];
        check(gpuarb_connect(NULL, &client));
        check(gpuarb_queue_open(client, &contract, &queue, NULL));
        stages[i].run();
        gpuarb_disconnect(client);
        return 0;
    }
    fputs("usage: pipeline camera | pipeline detector | pipeline planner\n", stderr);
    return 2;
}
