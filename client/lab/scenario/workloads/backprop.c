/* One training step of a network of sigmoid units. The device computes the hidden layer. */
#include <math.h>

#include "client/lab/scenario/workload.h"

#define TARGET 0.1

enum {
    INPUT_COUNT = 65536,
    HIDDEN = BACKPROP_HIDDEN,
    BLOCKS = INPUT_COUNT / HIDDEN,
};

enum {
    INPUTS,
    WEIGHTS,
    CHANGES, /* the previous step's weight changes, for the momentum */
    PARTIAL_SUMS,
    OUTPUT_WEIGHTS,
    DELTAS,
};

/* Draws small weights of both signs, so that their sum does not saturate the sigmoid. */
static void draw_small(struct script *script, unsigned array)
{
    float *values = script_data(script, array);

    for (size_t i = 0; i < (size_t)INPUT_COUNT * HIDDEN; i++)
        values[i] = (float)(script_random(script) - 0.5) / 64;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void train_output_layer(struct script *script, unsigned unused)
{
    const float *partial_sums = script_data(script, PARTIAL_SUMS);
    float *weights = script_data(script, OUTPUT_WEIGHTS), *deltas = script_data(script, DELTAS);
    double hidden[HIDDEN] = { 0 }, output = 0, delta;

    (void)unused;
    for (size_t i = 0; i < (size_t)BLOCKS * HIDDEN; i++)
        hidden[i % HIDDEN] += partial_sums[i];
    for (size_t unit = 0; unit < HIDDEN; unit++) {
        hidden[unit] = sigmoid(hidden[unit]);
        output += hidden[unit] * weights[unit];
    }
    output = sigmoid(output);
    delta = output * (1 - output) * (TARGET - output);
    for (size_t unit = 0; unit < HIDDEN; unit++) {
        deltas[unit] = (float)(hidden[unit] * (1 - hidden[unit]) * delta * weights[unit]);
        weights[unit] += (float)(BACKPROP_RATE * delta * hidden[unit]);
    }
}

static void plan(struct script *script, const struct work *work)
{
    (void)work;
    script_array(script, INPUTS, "inputs", sizeof(float[INPUT_COUNT]));
    script_array(script, WEIGHTS, "weights", sizeof(float[INPUT_COUNT][HIDDEN]));
    script_array(script, CHANGES, "changes", sizeof(float[INPUT_COUNT][HIDDEN]));
    script_array(script, PARTIAL_SUMS, "partial sums", sizeof(float[BLOCKS][HIDDEN]));
    script_array(script, OUTPUT_WEIGHTS, "output weights", sizeof(float[HIDDEN]));
    script_array(script, DELTAS, "deltas", sizeof(float[HIDDEN]));

    script->phase = PHASE_COPY_IN;
    script_call(script, script_randomise, INPUTS);
    script_call(script, draw_small, WEIGHTS);
    script_call(script, draw_small, CHANGES);
    script_call(script, script_randomise, OUTPUT_WEIGHTS);
    script_upload(script, INPUTS);
    script_upload(script, WEIGHTS);
    script_upload(script, CHANGES);

    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_layer_forward", "bpnn_layerforward_CUDA", .blocks = BLOCKS,
                  .threads = { HIDDEN, HIDDEN }, .shared_bytes = sizeof(float[HIDDEN][HIDDEN]),
                  .arguments = { ARRAY(PARTIAL_SUMS), ARRAY(INPUTS), ARRAY(WEIGHTS) });
    script_wait(script);
    script_download(script, PARTIAL_SUMS);
    script_call(script, train_output_layer, 0);
    script_upload(script, DELTAS);
    script_wait(script);
    SCRIPT_LAUNCH(script, "scenario_adjust_weights", "bpnn_adjust_weights_cuda", .blocks = BLOCKS,
                  .threads = { HIDDEN, HIDDEN },
                  .arguments = { ARRAY(WEIGHTS), ARRAY(CHANGES), ARRAY(INPUTS), ARRAY(DELTAS) });

    script->phase = PHASE_COPY_OUT;
    script_download(script, WEIGHTS);
}

const struct workload backprop_workload = {
    .library = "backprop",
    .title = "Backprop (Rodinia)",
    .plan = plan,
};
