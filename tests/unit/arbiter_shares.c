/*
 * Properties of minimums, users and tenants' own priorities, on a device that runs its first
 * granted job in steps of virtual time. Each case first changes everything at random under load,
 * including the policy, and then measures the shares that the final settings give.
 */
#include "core/arbiter/arbiter.h"
#include "tests/property.h"

#define STEP_NS (500 * USEC)
#define SETTLING_NS (2500 * MSEC) /* longer than a minimum remembers anything */
#define MEASURED_NS (2 * SEC)

enum {
    TENANTS = 4,
    USERS = 2,
    CLASSES = 2,
    QUEUES = 8,
};

struct queue {
    struct arbiter_queue real;
    struct arbiter_context context;
    struct arbiter_job job; /* an open queue always has one */
    bool is_open;
    int64_t used_ns;
};

static struct world {
    struct arbiter arbiter;
    struct arbiter_user users[USERS];
    struct arbiter_tenant tenants[TENANTS];
    struct arbiter_group groups[TENANTS];
    struct minimum classes[CLASSES];
    struct queue queues[QUEUES];
    uint64_t last_id;
    int64_t now;
} world;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument declares a variable. */
#define for_each_open(queue)                                                                       \
    for (struct queue *queue = world.queues; queue < world.queues + QUEUES; queue++)               \
        if (queue->is_open)
/* NOLINTEND(bugprone-macro-parentheses) */

static void release(struct queue *queue)
{
    queue->job = (struct arbiter_job){
        .id = ++world.last_id,
        .queue = &queue->real,
        .release_ns = world.now,
        .deadline_ns = NEVER,
    };
    arbiter_release(&queue->job, world.now);
}

static void dispatch(void)
{
    struct arbiter_job *job;
    enum action action;

    while ((job = arbiter_next(&world.arbiter, world.now, &action))) {
        struct queue *queue = container_of(job, struct queue, job);

        if (action == ACTION_RECALL) {
            arbiter_finish(job, job->recall);
        } else if (action == ACTION_GRANT && !job->grant.go) {
            arbiter_used(job, &(struct usage){ .until_ns = world.now, .drained = true });
        } else if (action == ACTION_END && queue->is_open) {
            release(queue);
        } else if (action == ACTION_END) {
            arbiter_remove_queue(&queue->real);
            arbiter_remove_context(&queue->context);
        }
    }
    assert_true(world.arbiter.wake_ns > world.now);
}

/* The device is never idle while a queue is open, and only a turn gets ahead of a priority. */
static struct arbiter_job *running_job(void)
{
    const struct arbiter *arbiter = &world.arbiter;
    struct arbiter_job *job = list_first(&arbiter->granted, struct arbiter_job, in_granted);

    for_each_open(queue)
    {
        assert_non_null(job);
        if (queue->job.rank.priority > job->rank.priority && !job->queue->on_budget) {
            assert_ptr_equal(arbiter->minimums.turn.queue, job->queue);
            assert_true(arbiter->minimums.turn.spent_ns < QUANTUM_NS);
        }
    }
    return job;
}

static void run_for(int64_t ns)
{
    dispatch();
    for (int64_t until = world.now + ns; world.now < until; dispatch()) {
        struct arbiter_job *job = running_job();
        int64_t began_ns = world.now;

        world.now = MIN(world.now + STEP_NS, world.arbiter.wake_ns);
        if (!job)
            continue;
        container_of(job, struct queue, job)->used_ns += world.now - began_ns;
        arbiter_started(job);
        arbiter_used(job, &(struct usage){ began_ns, world.now, .used_ns = world.now - began_ns });
        if (one_in(20))
            arbiter_finish(job, OUTCOME_OK);
    }
}

/* Changes */

static uint32_t any_min(void)
{
    return one_in(2) ? 0 : (uint32_t)between(1, 35);
}

static struct contract any_contract(void)
{
    struct contract contract = { .priority = 10 * (int32_t)between(-1, 2), .min = any_min() };

    if (one_in(8)) {
        contract.period_ns = 10 * MSEC;
        contract.budget_ns = between(1, 6) * MSEC;
    }
    return contract;
}

static void open_queue(struct queue *queue, size_t tenant, bool in_group, struct contract contract)
{
    struct reason why;

    arbiter_add_context(&world.arbiter, &queue->context);
    queue->real = (struct arbiter_queue){
        .id = ++world.last_id,
        .name = "queue",
        .context = &queue->context,
        .tenant = &world.tenants[tenant],
        .group = in_group ? &world.groups[tenant] : NULL,
    };
    queue->is_open = arbiter_open_queue(&world.arbiter, &queue->real, &contract, &why) == 0;
    if (queue->is_open)
        release(queue);
    else
        arbiter_remove_context(&queue->context);
}

static void change_queue(void)
{
    struct queue *queue = &world.queues[below(QUEUES)];
    const struct contract contract = any_contract();
    struct reason why;

    if (!queue->is_open) {
        open_queue(queue, below(TENANTS), one_in(3), contract);
    } else if (one_in(3)) {
        queue->is_open = false;
        arbiter_close_queue(&queue->real);
    } else if (one_in(2)) {
        arbiter_set_class_minimum(&queue->real, one_in(4) ? NULL : &world.classes[below(CLASSES)]);
    } else {
        arbiter_amend_queue(&queue->real, &contract, &why);
    }
}

static void change_class(void)
{
    struct minimum *changed = &world.classes[below(CLASSES)];
    uint32_t room = arbiter_room_for_minimum(&world.arbiter) + changed->percent, min = any_min();

    changed->percent = MIN(min, room);
    arbiter_set_aside(&world.arbiter, world.classes[0].percent + world.classes[1].percent);
    for_each_open(queue) arbiter_set_class_minimum(&queue->real, queue->real.class_minimum);
}

static void change_standing(size_t tenant)
{
    const struct tenant_standing standing = {
        .user = one_in(3) ? NULL : &world.users[below(USERS)],
        .has_own_priorities = one_in(2),
    };

    arbiter_set_standing(&world.arbiter, &world.tenants[tenant], &standing);
}

static void ignore(struct arbiter_queue *queue, struct arbiter_group *group,
                   const struct reason *warning)
{
    assert_true(!queue != !group && warning);
}

static void change_anything(void)
{
    const struct contract contract = any_contract();
    size_t policies = 0;
    struct reason why;

    while (policy_table[policies])
        policies++;
    if (one_in(2))
        change_queue();
    else if (one_in(5))
        change_class();
    else if (one_in(4))
        arbiter_set_tenant_minimum(&world.tenants[below(TENANTS)], any_min(), false);
    else if (one_in(3))
        arbiter_amend_group(&world.groups[below(TENANTS)], &contract, &why);
    else if (one_in(2))
        change_standing(below(TENANTS));
    else
        arbiter_change_policy(&world.arbiter, policy_table[one_in(2) ? 0 : below(policies)],
                              ignore);
}

static void set_up(void)
{
    const struct arbiter_settings settings = {
        .cus = { 4, 1 },
        .priority_levels = 2,
        .max_blocking_ns = STEP_NS,
        .work_limit = one_in(2) ? 0 : 512,
    };
    struct reason why;

    memset(&world, 0, sizeof(world));
    world.now = 100 * SEC;
    arbiter_init(&world.arbiter, &settings);
    for (size_t i = 0; i < USERS; i++) {
        world.users[i].weight = 100 * (uint32_t)between(1, 3);
        arbiter_init_user(&world.users[i]);
    }
    for (size_t i = 0; i < TENANTS; i++) {
        world.tenants[i].weight = 100 * (uint32_t)between(1, 3);
        world.groups[i].name = "group";
        arbiter_init_tenant(&world.tenants[i]);
        assert_int_equal(arbiter_open_group(&world.arbiter, &world.groups[i], &world.tenants[i],
                                            &(struct contract){ 0 }, &why),
                         0);
    }
}

static void measure(void)
{
    run_for(SETTLING_NS);
    for_each_open(queue) queue->used_ns = 0;
    run_for(MEASURED_NS);
}

/* Checks */

static bool draws_on(const struct arbiter_queue *queue, const struct minimum *minimum)
{
    return minimum == &queue->own_minimum || minimum == queue->class_minimum ||
           minimum == &queue->tenant->minimum ||
           (queue->group && minimum == &queue->group->minimum);
}

static void assert_is_met(const struct minimum *minimum)
{
    int64_t used_ns = 0;

    for_each_open(queue) used_ns += draws_on(&queue->real, minimum) ? queue->used_ns : 0;
    if (minimum && 100 * used_ns / MEASURED_NS + 2 < minimum->percent)
        fail_msg("a minimum of %u%% got %jd ns", minimum->percent, used_ns);
}

PROPERTY(every_admitted_minimum_is_met, 60)
{
    set_up();
    for (int i = 0; i < 80; i++) {
        change_anything();
        run_for(between(0, 20) * STEP_NS);
    }
    arbiter_change_policy(&world.arbiter, &policy_arbiter, ignore);
    measure();
    for_each_open(queue)
    {
        assert_is_met(&queue->real.own_minimum);
        assert_is_met(&queue->real.tenant->minimum);
        assert_is_met(queue->real.class_minimum);
        assert_is_met(queue->real.group ? &queue->real.group->minimum : NULL);
    }

    for_each_open(queue)
    {
        queue->is_open = false;
        arbiter_close_queue(&queue->real);
    }
    dispatch();
    for (size_t i = 0; i < TENANTS; i++)
        arbiter_close_group(&world.groups[i]);
    assert_int_equal(world.arbiter.minimums.admitted, 0);
    assert_int_equal(world.arbiter.wake_ns, NEVER);
}

/* The fraction of the device that weights give to a tenant, when all tenants are at one priority.
 */
static double share_of(const struct arbiter_tenant *tenant)
{
    const struct arbiter_user *user = tenant->standing.user;
    bool is_counted[USERS] = { false };
    double all = 0, in_user = 0;

    for (const struct arbiter_tenant *each = world.tenants; each < world.tenants + TENANTS;
         each++) {
        const struct arbiter_user *its = each->standing.user;

        in_user += its == user ? each->weight : 0;
        all += !its ? each->weight : is_counted[its - world.users] ? 0 : its->weight;
        if (its)
            is_counted[its - world.users] = true;
    }
    return user ? user->weight / all * tenant->weight / in_user : tenant->weight / all;
}

PROPERTY(users_and_tenants_share_by_weight_whatever_their_own_priorities, 30)
{
    set_up();
    for (size_t i = 0; i < QUEUES; i++)
        open_queue(&world.queues[i], i % TENANTS, one_in(3),
                   (struct contract){ .priority = (int32_t)between(PRIORITY_MIN, PRIORITY_MAX) });
    for (int i = 0; i < 20; i++) {
        change_standing(below(TENANTS));
        run_for(between(0, 100) * STEP_NS);
    }
    for (size_t i = 0; i < TENANTS; i++)
        arbiter_set_standing(&world.arbiter, &world.tenants[i],
                             &(struct tenant_standing){ world.tenants[i].standing.user, true, 0 });
    measure();
    for (size_t i = 0; i < TENANTS; i++) {
        const struct queue *a = &world.queues[i], *b = &world.queues[i + TENANTS];
        int64_t expected_ns = (int64_t)(share_of(&world.tenants[i]) * MEASURED_NS);

        assert_in_range(a->used_ns + b->used_ns, expected_ns - 3 * QUANTUM_NS,
                        expected_ns + 3 * QUANTUM_NS);
        if (a->real.contract.priority != b->real.contract.priority)
            assert_int_equal(
                (a->real.contract.priority < b->real.contract.priority ? a : b)->used_ns, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(every_admitted_minimum_is_met),
        property_test(users_and_tenants_share_by_weight_whatever_their_own_priorities),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
