/* A broken invariant aborts a test build, and the plain build never evaluates an invariant. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/invariant.h"
#include "tests/test.h"
#include "tests/unit/arbiter/timeline.h"

/* Runs the function in a child process, which must abort and name this condition. */
static void expect_abort(void (*corrupt)(void), const char *condition)
{
    char text[512] = "";
    int ends[2], status;
    pid_t child;

    if (!CHECK_INVARIANTS)
        skip();
    assert_int_equal(pipe(ends), 0);
    child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        dup2(ends[1], STDERR_FILENO);
        corrupt();
        _exit(0);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(read(ends[0], text, sizeof(text) - 1) > 0);
    close(ends[0]);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    assert_contains(text, "broken invariant");
    assert_contains(text, condition);
}

static void miscount_granted_jobs(void)
{
    begin();
    struct arbiter_queue *queue = add_queue(.priority = 0);

    queue->granted++;
    submit("job", queue);
    run_until(0);
}

static void change_a_key_inside_a_heap(void)
{
    begin();
    struct arbiter_queue *queue = add_queue(.skip_late = true);

    submit("sooner", queue, .deadline = 1000);
    submit("later", queue, .deadline = 2000)->deadline_ns -= 1500 * USEC;
    run_until(0);
}

TEST(a_wrong_count_aborts)
{
    expect_abort(miscount_granted_jobs, "in_queue == job->queue->granted");
}

TEST(a_heap_out_of_order_aborts)
{
    expect_abort(change_a_key_inside_a_heap, "!heap->before(child, parent)");
}

static bool count_call(int *calls)
{
    return ++*calls > 0;
}

TEST(only_sanitizer_builds_evaluate_invariants)
{
    int calls = 0;

    INVARIANT(count_call(&calls));
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    assert_int_equal(calls, 1);
#else
    assert_int_equal(calls, CHECK_INVARIANTS);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_count_aborts),
        cmocka_unit_test(a_heap_out_of_order_aborts),
        cmocka_unit_test(only_sanitizer_builds_evaluate_invariants),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
