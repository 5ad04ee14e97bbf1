/*
 * Seeded random workloads. The rig checks idleness, partitions, time slices and receipts in all of
 * them. GPUARB_SEEDS asks for more.
 */
#include <stdlib.h>

#include "base/hash.h"
#include "tests/simulator/rig.h"

enum {
    DEFAULT_SEEDS = 150,
    LENGTH_US = 200000,
    RESERVATIONS_MAX = 4,
};

struct recipe {
    const struct machine *machine;
    int kernel_max_us;
    int fill_percent; /* an honest queue uses this part of its budget, */
    int spare_us;     /* less this margin */
    int tenants;
    bool overlap;
    bool gated; /* some of the neighbours are programs under the gate */
};

struct workload {
    const struct recipe *recipe;
    uint64_t random;
    FILE *out;
    char text[1 << 16];
};

static unsigned seed_count(void)
{
    const char *text = getenv("GPUARB_SEEDS");

    return text ? (unsigned)strtoul(text, NULL, 10) : DEFAULT_SEEDS;
}

static int between(struct workload *w, int least, int most)
{
    return least + (int)random_below(&w->random, (uint64_t)most - (uint64_t)least + 1);
}

static bool one_in(struct workload *w, int count)
{
    return between(w, 1, count) == 1;
}

static void maybe(struct workload *w, int odds, const char *key, int least, int most, int64_t unit)
{
    if (one_in(w, odds))
        fprintf(w->out, ",'%s':%jd", key, (intmax_t)(between(w, least, most) * unit));
}

static void maybe_say(struct workload *w, int odds, const char *term)
{
    if (one_in(w, odds))
        fprintf(w->out, ",%s", term);
}

static void begin(struct workload *w, const struct recipe *recipe, unsigned seed, bool caps)
{
    w->recipe = recipe;
    w->random = seed;
    w->out = fmemopen(w->text, sizeof(w->text), "w");
    assert_non_null(w->out);
    for (int i = 1; i <= recipe->tenants; i++) {
        fprintf(w->out, "{'type':'tenant','name':'t%d'", i);
        maybe(w, 2, "weight", 1, 1000, 1);
        if (caps)
            maybe(w, 3, "cap", 10, 100, 1);
        fputs("}\n", w->out);
    }
}

static void begin_queue(struct workload *w, const char *kind, int number)
{
    fprintf(w->out, "{'type':'queue','name':'%s%d','tenant':'t%d'", kind, number,
            between(w, 1, w->recipe->tenants));
    maybe(w, 2, "priority", -3, 3, 1);
}

/* Ends a job's line with kernels that take at most work_us. */
static void put_kernels(struct workload *w, int work_us)
{
    int longest_us =
        one_in(w, 2) ? w->recipe->kernel_max_us : between(w, 50, w->recipe->kernel_max_us);
    int count = (work_us + longest_us - 1) / longest_us;

    fprintf(w->out, ",'steps':[{'kernel_ns':%jd,'count':%d", (intmax_t)(work_us * USEC / count),
            count);
    maybe(w, 2, "block_ns", 20, 1000, USEC);
    maybe_say(w, 6, "'sliceable':true");
    fputs("}]}\n", w->out);
}

static void put_jobs(struct workload *w, const char *kind, int number, int every_us, int work_us)
{
    fprintf(w->out, "{'type':'job','queue':'%s%d','count':%d,'every_ns':%jd", kind, number,
            LENGTH_US / every_us, (intmax_t)(every_us * USEC));
    maybe(w, 1, "release_ns", 0, 5000, USEC);
    if (w->recipe->gated && strcmp(kind, "neighbour") == 0)
        maybe_say(w, 2, "'leased':true");
    put_kernels(w, work_us);
}

/* An honest queue's jobs fit its budget and come at least a period apart. */
static void put_reservation(struct workload *w, int number, int density_percent, bool honest)
{
    const char *kind = honest ? "honest" : "greedy";
    int period_us = between(w, 4000, 30000);
    int window_us = one_in(w, 2) ? period_us : between(w, 4000, period_us);
    int budget_us = MAX(window_us * density_percent / 100, 2 * w->recipe->spare_us + 10);
    int work_us = budget_us * w->recipe->fill_percent / 100 - w->recipe->spare_us;

    begin_queue(w, kind, number);
    fprintf(w->out, ",'period_ns':%d000,'deadline_ns':%d000,'budget_ns':%d000}\n", period_us,
            window_us, budget_us);
    if (honest)
        put_jobs(w, kind, number, period_us + (one_in(w, 2) ? 0 : between(w, 0, 9000)), work_us);
    else if (one_in(w, 2))
        put_jobs(w, kind, number, period_us, between(w, budget_us, 3 * budget_us));
    else
        put_jobs(w, kind, number, between(w, 500, period_us), between(w, 1, budget_us));
}

static void put_neighbour(struct workload *w, int number, bool on_parts)
{
    int every_us = between(w, 1000, 40000);

    begin_queue(w, "neighbour", number);
    maybe(w, 3, "weight", 1, 1000, 1);
    maybe(w, 4, "cap", 10, 100, 1);
    maybe(w, 3, "deadline_ns", 1, 20000, USEC);
    maybe(w, 4, "period_ns", every_us, every_us, USEC);
    maybe_say(w, 4, "'on_late':'skip'");
    maybe_say(w, 5, "'out_of_order':true");
    if (w->recipe->overlap)
        maybe_say(w, 6, "'overlap':true");
    if (on_parts && one_in(w, 2)) {
        maybe(w, 1, "cus", 8, 20, 2);
        maybe_say(w, number < 3 ? 1 : 1000000, "'exclusive':true");
    }
    fputs("}\n", w->out);
    put_jobs(w, "neighbour", number, every_us, between(w, 1, every_us));
}

static void write_reservations(struct workload *w, const struct recipe *recipe, unsigned seed,
                               int load_percent, bool overruns)
{
    int count;

    begin(w, recipe, seed, false);
    count = between(w, 1, RESERVATIONS_MAX);
    for (int i = 0; i < count; i++)
        put_reservation(w, i, load_percent / count, i == 0 || !overruns || one_in(w, 3));
    for (int i = between(w, 1, 4); i > 0; i--)
        put_neighbour(w, i, false);
    fclose(w->out);
}

static void check_honest_queues(unsigned seed)
{
    const struct trace *trace = &played_plan()->trace;

    for (const struct trace_queue *queue = trace->queues;
         queue < trace->queues + trace->queue_count; queue++)
        for (size_t job = 0; strstr(queue->name, "honest") && job < queue->job_count; job++)
            if (result_of(queue->name, job)->outcome != GPUARB_OK)
                fail_play("seed %u: %s misses job %zu, which takes %jd ns", seed, queue->name, job,
                          (intmax_t)latency_of(queue->name, job));
}

/* Each workload reserves as much of the device as admission allows. */
static void check_guarantee(const struct recipe *recipe, bool overruns)
{
    static struct workload w;
    unsigned admitted = 0;

    for (unsigned seed = 0; seed < seed_count(); seed++) {
        struct reason why;
        int r = -EBUSY;

        for (int load = 100; r == -EBUSY && load > 0; load -= 2) {
            write_reservations(&w, recipe, seed, load, overruns);
            r = try_play(sim_config_default(recipe->machine), w.text, &why);
        }
        if (r < 0 && r != -EBUSY)
            fail_play("seed %u: %s", seed, why.text);
        if (r == 0)
            check_honest_queues(seed);
        admitted += r == 0;
    }
    assert_true(admitted > seed_count() / 2);
}

static const struct recipe exact = { &ideal_machine, 1000, 100, 0, 3, .overlap = true };

/*
 * Budgets and max_blocking must allow for overheads, and for launches that are in flight together
 * because of overlap.
 */
static const struct recipe with_margins = { &hopper_machine, 700, 85, 300, 3, .overlap = false };

static const struct recipe beside_programs = { &hopper_machine, 700, 85, 300, 3, .gated = true };

TEST(admitted_queues_miss_nothing)
{
    check_guarantee(&exact, false);
}

TEST(admitted_queues_miss_nothing_beside_overruns)
{
    check_guarantee(&exact, true);
}

TEST(admitted_queues_with_margins_miss_nothing_on_the_modelled_gpu)
{
    check_guarantee(&with_margins, false);
}

TEST(admitted_queues_with_margins_miss_nothing_there_beside_overruns)
{
    check_guarantee(&with_margins, true);
}

TEST(admitted_queues_with_margins_miss_nothing_there_beside_gated_programs)
{
    check_guarantee(&beside_programs, true);
}

static void write_anything(struct workload *w, const struct recipe *recipe, unsigned seed)
{
    begin(w, recipe, seed, true);
    for (int i = between(w, 2, 6); i > 0; i--)
        put_neighbour(w, i, true);
    fclose(w->out);
}

TEST(any_workload_keeps_the_rigs_invariants)
{
    static const struct recipe recipes[] = {
        { &ideal_machine, 5000, .tenants = 2, .overlap = true },
        { &hopper_machine, 5000, .tenants = 2, .overlap = true }
    };
    static struct workload w;

    for (unsigned seed = 0; seed < seed_count(); seed++) {
        const struct recipe *recipe = &recipes[seed % 2];

        write_anything(&w, recipe, seed);
        for (const struct policy *const *policy = policy_table; *policy; policy++)
            if (policy_enforces_ranks(*policy))
                play_on(recipe->machine, *policy, w.text);
        play_on(recipe->machine, seed % 4 < 2 ? &policy_fifo : &policy_off, w.text);
    }
}

TEST(short_slices_take_turns_among_workers_and_gated_programs)
{
    static const struct recipe recipes[] = {
        { &hopper_machine, 500, 85, 300, 4, .overlap = true, .gated = true },
        { &hopper_machine, 40000, 85, 300, 4, .overlap = true, .gated = true },
    };
    static struct workload w;
    unsigned preempting = 0;

    for (unsigned seed = 0; seed < seed_count(); seed++) {
        if (seed % 3)
            write_anything(&w, &recipes[seed % 2], seed);
        else
            write_reservations(&w, &recipes[seed % 2], seed, 40, true);
        play_modelled(w.text);
        preempting += used_a_short_slice();
    }
    assert_true(preempting > seed_count() / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(admitted_queues_miss_nothing),
        cmocka_unit_test(admitted_queues_miss_nothing_beside_overruns),
        cmocka_unit_test(admitted_queues_with_margins_miss_nothing_on_the_modelled_gpu),
        cmocka_unit_test(admitted_queues_with_margins_miss_nothing_there_beside_overruns),
        cmocka_unit_test(admitted_queues_with_margins_miss_nothing_there_beside_gated_programs),
        cmocka_unit_test(any_workload_keeps_the_rigs_invariants),
        cmocka_unit_test(short_slices_take_turns_among_workers_and_gated_programs),
    };

    return cmocka_run_group_tests(tests, NULL, forget_play);
}
