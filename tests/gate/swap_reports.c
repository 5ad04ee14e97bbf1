/* Tests the daemon with reports and requests that no gate would send. */
#include <unistd.h>

#include "tests/gate/swap_rig.h"

#define REPORT(...)                                                                                \
    &REQUEST(REPORT_RESIDENCY, report_residency,                                                   \
             MESSAGE(ResidencyReport, residency_report, __VA_ARGS__))
#define ASK(...)                                                                                   \
    &REQUEST(ASK_FOR_ROOM, ask_for_room, MESSAGE(RoomRequest, room_request, __VA_ARGS__))

static void assert_refused(int socket, Gpuarb__Request *request, const char *words)
{
    const Gpuarb__Reply *reply = raw_call(socket, request, -1);

    assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_ERROR);
    assert_contains(reply->error->reason, words);
}

TEST(a_connection_has_one_role_on_one_device)
{
    int socket = raw_greet(&shared_daemon);

    assert_refused(socket, ASK(.device = "7"), "device");
    assert_true(raw_call(socket, ASK(.device = "0", .short_bytes = UINT64_MAX), -1)->room->refused);
    assert_refused(socket, ASK(.device = "1"), "one device");
    assert_refused(socket, REPORT(.device = "0"), "either reports or asks");
    close(socket);
}

TEST(absurd_figures_are_cut_to_the_size_of_the_device)
{
    int socket = raw_greet(&shared_daemon);

    raw_send(socket,
             REPORT(.movable_bytes = UINT64_MAX, .swapped_bytes = UINT64_MAX,
                    .host_bytes = UINT64_MAX, .return_short_bytes = UINT64_MAX,
                    .finished_order = UINT64_MAX),
             -1);
    await_true(pinned_mib() == DAEMON_GPU_MIB);
    close(socket);
}

static uint64_t await_order(int socket)
{
    const Gpuarb__Reply *reply;

    do {
        reply = raw_receive(socket);
        assert_int_equal(reply->body_case, GPUARB__REPLY__BODY_SWAP_ORDER);
    } while (!reply->swap_order->number);
    return reply->swap_order->number;
}

TEST(a_program_that_claims_success_but_moves_nothing_is_passed_over)
{
    struct gated_program *high = start("high", "--priority 10", "unseen 30");
    int socket = raw_greet(&shared_daemon);

    raw_send(socket, REPORT(.movable_bytes = 64 * MIB), -1);
    daemon_status(&shared_daemon);
    tell(high, "linear 8");
    raw_send(socket, REPORT(.movable_bytes = 64 * MIB, .finished_order = await_order(socket)), -1);
    assert_answers(high, CUDA_ERROR_OUT_OF_MEMORY);
    await_true(times_logged(&shared_daemon, "it moved nothing") == 1);
    close(socket);
}

TEST(a_programs_words_reach_the_terminal_as_plain_text)
{
    int socket = raw_greet(&shared_daemon);
    struct gated_program *evict;

    raw_send(socket, REPORT(.movable_bytes = MIB), -1);
    evict = program_exec(WORDS(build_path("bin/gpuarbctl"), "evict", "--tenant",
                               daemon_status(&shared_daemon)->tenants[0]->name));
    raw_send(socket, REPORT(.finished_order = await_order(socket), .failure = "\033[2J%s\n"), -1);
    assert_int_equal(program_finish(evict), 1);
    assert_contains(evict->said, "[2J%s");
    assert_null(strchr(evict->said, '\033'));
    close(socket);
}

static int connect_as_user(uid_t uid)
{
    int socket;

    if (geteuid() != 0 || seteuid(uid) < 0)
        skip();
    socket = raw_connect(&shared_daemon);
    assert_int_equal(seteuid(0), 0);
    return socket;
}

TEST(another_tenant_can_neither_evict_a_program_nor_claim_a_priority_that_its_rule_lacks)
{
    struct gated_program *program = start("a", SWAPPABLE, "linear 8");
    Gpuarb__Hello *hello =
        MESSAGE(Hello, hello, .version = 1, .terms = "priority=90",
                .run = MESSAGE(Run, run, .id = "0123456789abcdef0123456789abcdef"));
    Gpuarb__Adjust *evict =
        MESSAGE(Adjust, adjust, .which_case = GPUARB__ADJUST__WHICH_NAME, .name = "a",
                .action_case = GPUARB__ADJUST__ACTION_EVICT, .evict = EMPTY);
    int socket = connect_as_user(4242);

    assert_int_equal(raw_call(socket, &REQUEST(HELLO, hello, hello), -1)->body_case,
                     GPUARB__REPLY__BODY_WELCOME);
    assert_refused(socket, &REQUEST(ADJUST, adjust, evict), "there is no queue");
    assert_true(raw_call(socket, ASK(.short_bytes = MIB), -1)->room->refused);
    assert_int_equal(held_mib(program), 8);
    close(socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWAP_TEST(a_connection_has_one_role_on_one_device),
        SWAP_TEST(absurd_figures_are_cut_to_the_size_of_the_device),
        SWAP_TEST(a_program_that_claims_success_but_moves_nothing_is_passed_over),
        SWAP_TEST(a_programs_words_reach_the_terminal_as_plain_text),
        SWAP_TEST(
            another_tenant_can_neither_evict_a_program_nor_claim_a_priority_that_its_rule_lacks),
    };

    return run_swap_tests(tests, ARRAY_SIZE(tests));
}
