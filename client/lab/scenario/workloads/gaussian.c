/* Solves a small linear system: elimination on the device, and back-substitution on the host. */
#include <math.h>
#include <stdlib.h>

#include "client/lab/scenario/workload.h"

enum {
    SIZE = 16
};

enum {
    SYSTEM, /* each row ends with its right-hand side */
    MULTIPLIERS,
    SOLUTION,
};

static void fill_system(struct script *script, unsigned array)
{
    float(*system)[SIZE + 1] = script_data(script, array);

    for (int row = 0; row < SIZE; row++) {
        for (int column = 0; column < SIZE; column++)
            system[row][column] = (float)(10 * exp(-0.01 * abs(row - column)));
        system[row][SIZE] = 1;
    }
}

static void substitute_back(struct script *script, unsigned array)
{
    float(*system)[SIZE + 1] = script_data(script, array);
    float *solution = script_data(script, SOLUTION);

    for (int row = SIZE - 1; row >= 0; row--) {
        float rest = system[row][SIZE];

        for (int column = row + 1; column < SIZE; column++)
            rest -= system[row][column] * solution[column];
        solution[row] = rest / system[row][row];
    }
}

static void plan(struct script *script, const struct work *work)
{
    (void)work;
    script_array(script, SYSTEM, "system", sizeof(float[SIZE][SIZE + 1]));
    script_array(script, MULTIPLIERS, "multipliers", sizeof(float[SIZE]));
    script_array(script, SOLUTION, "solution", sizeof(float[SIZE]));

    script->phase = PHASE_COPY_IN;
    script_call(script, fill_system, SYSTEM);
    script_upload(script, SYSTEM);

    script->phase = PHASE_EXECUTE;
    for (unsigned pivot = 0; pivot < SIZE - 1; pivot++) {
        SCRIPT_LAUNCH(script, "scenario_find_multipliers", "Fan1", .blocks = 1, .threads = { 512 },
                      .arguments = { ARRAY(MULTIPLIERS), ARRAY(SYSTEM), U32(SIZE), U32(pivot) });
        script_wait(script);
        SCRIPT_LAUNCH(script, "scenario_eliminate", "Fan2", .blocks = SIZE, .threads = { SIZE },
                      .arguments = { ARRAY(SYSTEM), ARRAY(MULTIPLIERS), U32(SIZE), U32(pivot) });
        script_wait(script);
    }

    script->phase = PHASE_COPY_OUT;
    script_download(script, SYSTEM);
    script_call(script, substitute_back, SYSTEM);
}

const struct workload gaussian_workload = {
    .library = "gaussian",
    .title = "Gaussian (Rodinia)",
    .plan = plan,
};
