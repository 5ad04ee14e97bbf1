/* Follows a bright disc through noisy frames. The device only resamples the particles. */
#include <math.h>

#include "client/lab/scenario/workload.h"

enum {
    PARTICLES = 10000,
    FRAMES = 10,
    SIZE = 128,
    RADIUS = 5,
    DARK = 100,
    BRIGHT = 228,
    NOISE = 5,
    THREADS = 128,
};

enum {
    VIDEO,
    PLACES,
    CUMULATIVE,
    THRESHOLDS,
    CHOSEN,
    ESTIMATES, /* the estimated position of the disc in each frame */
};

struct place {
    double x, y;
};

static const struct place start = { SIZE / 2.0, SIZE / 2.0 }, velocity = { 1, -2 };
static const struct place uncertainty = { 5, 2 };

/* Draws from the standard normal distribution, by the Box-Muller method. */
static double random_normal(struct script *script)
{
    double radius = sqrt(-2 * log(1 - script_random(script)));

    return radius * cos(2 * M_PI * script_random(script));
}

static void draw_frame(struct script *script, unsigned frame)
{
    uint8_t(*video)[SIZE][SIZE] = script_data(script, VIDEO);
    struct place disc = { start.x + frame * velocity.x, start.y + frame * velocity.y };

    for (int y = 0; y < SIZE; y++)
        for (int x = 0; x < SIZE; x++) {
            double shade = hypot(x - disc.x, y - disc.y) < RADIUS ? BRIGHT : DARK;

            video[frame][y][x] = (uint8_t)fmin(shade + NOISE * random_normal(script), UINT8_MAX);
        }
}

static void gather_at_start(struct script *script, unsigned array)
{
    struct place *places = script_data(script, array);

    for (size_t i = 0; i < PARTICLES; i++)
        places[i] = start;
}

/* Returns the log-likelihood ratio that the disc is at this position, from the nearby pixels. */
static double log_likelihood(uint8_t frame[SIZE][SIZE], struct place place)
{
    long centre_x = lround(place.x), centre_y = lround(place.y), sum = 0, pixels = 0;

    for (long y = 1 - RADIUS; y < RADIUS; y++)
        for (long x = 1 - RADIUS; x < RADIUS; x++) {
            long shade = frame[CLAMP(centre_y + y, 0, SIZE - 1)][CLAMP(centre_x + x, 0, SIZE - 1)];

            if (x * x + y * y >= RADIUS * RADIUS)
                continue;
            sum += (shade - DARK) * (shade - DARK) - (shade - BRIGHT) * (shade - BRIGHT);
            pixels++;
        }
    return (double)sum / (double)(2 * pixels * NOISE * NOISE);
}

static void move_and_weigh(struct script *script, unsigned frame)
{
    uint8_t(*video)[SIZE][SIZE] = script_data(script, VIDEO);
    const struct place *chosen = script_data(script, CHOSEN);
    struct place *places = script_data(script, PLACES), *estimates = script_data(script, ESTIMATES);
    double *cumulative = script_data(script, CUMULATIVE);
    double *thresholds = script_data(script, THRESHOLDS);
    double total = 0, offset = script_random(script);
    struct place moment = { 0 };

    for (size_t i = 0; i < PARTICLES; i++) {
        double weight;

        places[i].x = chosen[i].x + velocity.x + uncertainty.x * random_normal(script);
        places[i].y = chosen[i].y + velocity.y + uncertainty.y * random_normal(script);
        weight = exp(log_likelihood(video[frame], places[i]));
        moment.x += weight * places[i].x;
        moment.y += weight * places[i].y;
        cumulative[i] = total += weight;
    }
    for (size_t i = 0; i < PARTICLES; i++) {
        cumulative[i] /= total;
        thresholds[i] = ((double)i + offset) / PARTICLES;
    }
    estimates[frame] = (struct place){ moment.x / total, moment.y / total };
}

static void plan_frame(struct script *script, unsigned frame)
{
    script_call(script, move_and_weigh, frame);
    script_upload(script, PLACES);
    script_upload(script, CUMULATIVE);
    script_upload(script, THRESHOLDS);
    script_wait(script);
    SCRIPT_LAUNCH(script, "scenario_resample", "ParticleFilter kernel",
                  .blocks = divide_up(PARTICLES, THREADS), .threads = { THREADS },
                  .arguments = { ARRAY(CHOSEN), ARRAY(PLACES), ARRAY(CUMULATIVE), ARRAY(THRESHOLDS),
                                 U32(PARTICLES) });
    script_wait(script);
    script_download(script, CHOSEN);
}

static void plan(struct script *script, const struct work *work)
{
    (void)work;
    script_array(script, VIDEO, "video", sizeof(uint8_t[FRAMES][SIZE][SIZE]));
    script_array(script, PLACES, "places", sizeof(struct place[PARTICLES]));
    script_array(script, CUMULATIVE, "cumulative weights", sizeof(double[PARTICLES]));
    script_array(script, THRESHOLDS, "thresholds", sizeof(double[PARTICLES]));
    script_array(script, CHOSEN, "chosen", sizeof(struct place[PARTICLES]));
    script_array(script, ESTIMATES, "estimates", sizeof(struct place[FRAMES]));
    for (unsigned frame = 0; frame < FRAMES; frame++)
        script_call(script, draw_frame, frame);

    script->phase = PHASE_COPY_IN;
    script_call(script, gather_at_start, CHOSEN);

    script->phase = PHASE_EXECUTE;
    for (unsigned frame = 1; frame < FRAMES; frame++)
        plan_frame(script, frame);
}

const struct workload particle_filter_workload = {
    .library = "particlefilter_naive",
    .title = "ParticleFilter-Naive (Rodinia)",
    .plan = plan,
};
