/* Three levels of the forward 5/3 wavelet transform, on each channel of an image. */
#include "base/hash.h"
#include "client/lab/scenario/workload.h"

#define PLANE_BYTES sizeof(int32_t[PIXELS])

enum {
    SIZE = 1024,
    PIXELS = SIZE * SIZE,
    CHANNELS = 3,
};

enum {
    IMAGE,
    PLANES,
    BANDS,
    AVERAGES, /* the first quarter holds levels 0 and 2, and the second quarter holds level 1 */
};

/* The shapes give the stock plugin's counts of blocks: 90, 52 and 44. */
static const struct level {
    uint32_t threads, strips;
} levels[] = { { 192, 15 }, { 128, 13 }, { 64, 11 } };

/* Fills the image with gradients and some noise. */
static void fill_image(struct script *script, unsigned array)
{
    uint8_t(*image)[CHANNELS] = script_data(script, array);

    for (unsigned pixel = 0; pixel < PIXELS; pixel++)
        for (unsigned channel = 0; channel < CHANNELS; channel++)
            image[pixel][channel] = (uint8_t)(pixel % SIZE / (channel + 1) + pixel / SIZE / 2 +
                                              random_below(&script->random, 16));
}

static void plan_level(struct script *script, unsigned channel, unsigned index)
{
    const struct level *level = &levels[index];
    const struct argument whole = ARRAY_AT(PLANES, channel * PLANE_BYTES);
    const struct argument averages[] = { ARRAY(AVERAGES), ARRAY_AT(AVERAGES, PLANE_BYTES / 4) };
    uint32_t size = SIZE >> index;

    SCRIPT_LAUNCH(script, "scenario_wavelet", "fdwt53Kernel",
                  .blocks = divide_up(size, level->threads) * level->strips,
                  .threads = { level->threads },
                  .arguments = { ARRAY_AT(BANDS, channel * PLANE_BYTES), averages[index % 2],
                                 index ? averages[(index - 1) % 2] : whole, U32(size), U32(SIZE),
                                 U32(divide_up(size, level->strips)) });
    script_wait(script);
}

static void plan(struct script *script, const struct work *work)
{
    (void)work;
    script_array(script, IMAGE, "image", sizeof(uint8_t[PIXELS][CHANNELS]));
    script_array(script, PLANES, "planes", CHANNELS * PLANE_BYTES);
    script_array(script, BANDS, "bands", CHANNELS * PLANE_BYTES);
    script_array(script, AVERAGES, "averages", PLANE_BYTES / 2);
    script_call(script, fill_image, IMAGE);

    script->phase = PHASE_COPY_IN;
    script_upload(script, IMAGE);

    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_split_channels", "c_CopySrcToComponents",
                  .blocks = PIXELS / 256, .threads = { 256 },
                  .arguments = { ARRAY(PLANES), ARRAY(IMAGE), U32(PIXELS) });
    script_wait(script);
    for (unsigned channel = 0; channel < CHANNELS; channel++)
        for (unsigned level = 0; level < ARRAY_SIZE(levels); level++)
            plan_level(script, channel, level);

    script->phase = PHASE_COPY_OUT;
    script_download(script, BANDS);
}

const struct workload dwt2d_workload = {
    .library = "dwt2d",
    .title = "DWT2D (Rodinia)",
    .plan = plan,
};
