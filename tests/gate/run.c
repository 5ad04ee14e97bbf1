/* `gpuarbctl run` as a command, and the gate as a file. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/common/gate_environment.h"
#include "proto/packet.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

#define GATE_PATH build_path("lib/" GATE_FOLDER "/" GATE_MAIN_FILE)

static int listen_at(const char *path)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    struct reason why;

    if (listener < 0 || socket_address(&address, path, &why) < 0)
        fail_msg("cannot listen at %s", path);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(listener, 8), 0);
    return listener;
}

TEST(a_program_that_uses_no_gpu_is_untouched)
{
    int listener = listen_at(scratch_path("unused"));
    struct output native;

    RUN(&native, "env", "--ignore-signal=CHLD,INT", "--block-signal=USR1",
        build_path("tests/gate/host"));
    RUN(&printed, "env", "--ignore-signal=CHLD,INT", "--block-signal=USR1", "GPUARB_DEBUG=gate",
        build_path("bin/gpuarbctl"), "run", "--strict", "--socket", scratch_path("unused"), "--",
        build_path("tests/gate/host"));
    assert_contains(native.text, "cuLaunchKernel is missing, with an error");
    assert_string_equal(printed.text, native.text);
    assert_int_equal(printed.status, 7);

    /* A program that only loads the driver is not affected either. */
    assert_int_equal(
        program_finish(PROGRAM("p", "--strict", "--socket", scratch_path("unused"), "--", "env",
                               "PROGRAM_ONLY_LOADS=1", build_path("tests/gate/program"))),
        0);
    assert_int_equal(packet_wait(listener, POLLIN, 0), -ETIMEDOUT);
    close(listener);
}

TEST(it_becomes_the_program)
{
    struct gated_program *program = PROGRAM("p");

    ask(program, "plain 1");
    assert_int_equal(count_of(program, "pid"), program->pid);
    kill(program->pid, SIGTERM);
    assert_int_equal(program_finish(program), 128 + SIGTERM);
    CTL(127, "run", "--", "/no/such/program");
    assert_contains(printed.text, "No such file");
    CTL(126, "run", "--", "/dev/null");
}

TEST(children_inherit_the_contract_wherever_they_go)
{
    struct gated_program *program;

    plain_build_only();
    program = program_exec(WORDS("env", "-C", shared_daemon.folder, "-u", "GPUARB_SOCKET",
                                 build_path("bin/gpuarbctl"), "run", "--socket", "socket",
                                 "--weight", "7", "sh", "-c", "cd / && \"$0\"; exit 5",
                                 build_path("tests/gate/program")));
    ask(program, "plain 1");
    assert_int_equal(queue_named("sh")->asked->weight, 7);
    assert_int_equal(program_finish(program), 5);
}

TEST(a_second_run_replaces_the_contract_and_other_preloads_stay)
{
    struct gated_program *program =
        PROGRAM("outer", "--priority", "9", "--", build_path("bin/gpuarbctl"), "run",
                build_path("tests/gate/program"));

    ask(program, "plain 1");
    assert_int_equal(queue_named("program")->asked->priority, 0);
    assert_int_equal(launches_seen("program", "plain"), 1);
    plain_build_only();
    RUN(&printed, "env", "LD_PRELOAD=libm.so.6", build_path("bin/gpuarbctl"), "run", "printenv",
        "LD_PRELOAD");
    assert_contains(printed.text, "libm.so.6:/");
}

static void assert_ends_at_first_launch(struct gated_program *program, const char *reason)
{
    ask(program, "sync");
    tell(program, "plain 1");
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, reason);
}

TEST(what_cannot_be_granted_is_refused_with_the_reason)
{
    CTL(2, "run");
    CTL(2, "run", "--priority", "100", "true");
    CTL(2, "run", "--on-late", "skip", "true");
    assert_contains(printed.text, "cannot be skipped");
    CTL(2, "run", "--timeout", "1s", "true");
    CTL(2, "run", "--name", "bell\a", "true");
    assert_ends_at_first_launch(PROGRAM("p", "--strict", "--socket", scratch_path("none")),
                                "cannot reach gpuarbd");
    assert_ends_at_first_launch(PROGRAM("p", "--budget", "1ms"), "period");
}

TEST(terms_that_run_refuses_are_not_in_its_help_and_cannot_be_set_later)
{
    CTL(0, "run", "--help");
    assert_contains(printed.text, "--priority");
    assert_null(strstr(printed.text, "--timeout"));
    assert_null(strstr(printed.text, "--on-late"));

    ask(PROGRAM("p"), "plain 1; sync");
    CTL(1, "set", "p", "--timeout", "1s");
    assert_contains(printed.text, "cannot be stopped");
    CTL(1, "set", "p", "--on-late", "skip");
    assert_contains(printed.text, "cannot be skipped");
    CTL(0, "set", "p", "--timeout", "none", "--on-late", "run");
    assert_int_equal(queue_named("p")->granted->timeout_ns, 0);
}

TEST(sms_are_limited_under_mps_and_otherwise_refused)
{
    char mps[128];

    CTL(1, "run", "--cus", "10", "true");
    assert_contains(printed.text, "only MPS");
    CTL(1, "run", "--cu-mask", "0-7", "true");
    assert_contains(printed.text, "particular SMs");

    snprintf(mps, sizeof(mps), "CUDA_MPS_PIPE_DIRECTORY=%s", shared_daemon.folder);
    close(open(scratch_path("control"), O_CREAT | O_WRONLY, 0600));
    assert_ends_at_first_launch(
        program_exec(WORDS("env", mps, build_path("bin/gpuarbctl"), "run", "--cus", "10",
                           build_path("tests/gate/program"))),
        "it is not in use");
    assert_ends_at_first_launch(
        program_exec(WORDS("env", mps, "DOUBLE_MPS=1", build_path("bin/gpuarbctl"), "run", "--cus",
                           "10", "env", "--unset=CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
                           build_path("tests/gate/program"))),
        "was not passed on");
    plain_build_only();
    RUN(&printed, "env", "-i", mps, build_path("bin/gpuarbctl"), "run", "--socket",
        shared_daemon.socket, "--cus", "10", "--priority", "-1", "env");
    assert_contains(printed.text, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25\n");
    assert_contains(printed.text, "CUDA_MPS_CLIENT_PRIORITY=1\n");
}

TEST(the_debug_word_prints_a_summary)
{
    struct gated_program *program =
        program_exec(WORDS("env", "GPUARB_DEBUG=calls,gate", build_path("bin/gpuarbctl"), "run",
                           build_path("tests/gate/program")));

    ask(program, "plain 1 x3; graph 1 x2; multi-device 1");
    assert_int_equal(program_finish(program), 0);
    assert_contains(program->said,
                    "4 plain, 0 extended, 0 cooperative, 2 graph, 0 copy; 1 unpaced");
}

TEST(it_finds_the_gate_where_it_is_installed)
{
    const char *install = "mkdir -p \"$1/bin\" \"$1/lib\"; cd \"$0\"; cp bin/gpuarbctl \"$1/bin\";"
                          "cp -a lib/libgpuarb-client.* lib/gpuarb \"$1/lib\"";
    struct gated_program *program;

    RUN(&printed, "sh", "-ec", install, build_path("."), scratch_path("a b"));
    assert_int_equal(printed.status, 0);
    program = program_exec(
        WORDS(scratch_path("a b/bin/gpuarbctl"), "run", build_path("tests/gate/program")));
    ask(program, "plain 1");
    assert_int_equal(launches_seen("program", "plain"), 1);

    unlink(scratch_path("a b/lib/" GATE_FOLDER "/" GATE_FILE));
    RUN(&printed, scratch_path("a b/bin/gpuarbctl"), "run", "true");
    assert_int_equal(printed.status, 1);
    assert_contains(printed.text, "cannot find the gate");
}

/* Returns what a shell pipeline prints. Its $0 is the gate's path. */
static const char *inspect(const char *pipeline)
{
    RUN(&printed, "sh", "-c", pipeline, GATE_PATH);
    return printed.text;
}

TEST(the_gate_needs_only_glibc_2_28)
{
    plain_build_only();
    assert_string_equal(
        inspect(
            "readelf -d \"$0\" | sed -n 's/.*NEEDED.*\\[\\(.*\\)]/\\1/p' | grep -v ^ld- | sort"),
        "libc.so.6\nlibdl.so.2\nlibgpuarb-gate.so\nlibpthread.so.0\n");
    assert_string_equal(
        inspect(
            "{ echo GLIBC_2.28; readelf -V \"$0\" | sed -n 's/.*Name: \\([^ ]*\\) .*/\\1/p'; } |"
            "sort -V | tail -n 1"),
        "GLIBC_2.28\n");
    assert_contains(inspect("readelf -V \"$0\""), "Name: GLIBC_2.");

    /* The symbol versions may all be old enough, but glibc 2.28 had most of these outside libc. */
    assert_string_equal(
        inspect(
            "nm -D -u \"$0\" | grep -E ' (pthread_|dl|sem_).*@' | grep -vE "
            "' (pthread_mutex_(init|lock|unlock)|pthread_self|pthread_equal|dl_iterate_phdr)@'"),
        "");
}

/* dlopen() fails for a library that needs static TLS of its own, once that has run out. */
TEST(the_gate_takes_no_static_tls)
{
    plain_build_only();
    assert_string_equal(inspect("readelf -rW \"$0\" | awk '/_TPOFF|_TPREL/ { print $5 }'"),
                        "gpuarb_stub_gate_entered\n");
}

TEST(the_gate_exports_only_its_hooks)
{
    plain_build_only();
    assert_string_equal(
        inspect("nm -D --defined-only \"$0\" | cut -d ' ' -f 3 | "
                "grep -vE '^(cu|hip|nvml|_Z24hip|_ZN8hip_impl22hip)[A-Z]'"),
        "gpuarb_gate_bypassed\ngpuarb_gate_cover\ngpuarb_gate_lease\ngpuarb_gate_look_up\n"
        "gpuarb_gate_pending\ngpuarb_gate_stream\nioctl\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(a_program_that_uses_no_gpu_is_untouched),
        GATE_TEST(it_becomes_the_program),
        GATE_TEST(children_inherit_the_contract_wherever_they_go),
        GATE_TEST(a_second_run_replaces_the_contract_and_other_preloads_stay),
        GATE_TEST(what_cannot_be_granted_is_refused_with_the_reason),
        GATE_TEST(terms_that_run_refuses_are_not_in_its_help_and_cannot_be_set_later),
        GATE_TEST(sms_are_limited_under_mps_and_otherwise_refused),
        GATE_TEST(the_debug_word_prints_a_summary),
        GATE_TEST(it_finds_the_gate_where_it_is_installed),
        GATE_TEST(the_gate_needs_only_glibc_2_28),
        GATE_TEST(the_gate_takes_no_static_tls),
        GATE_TEST(the_gate_exports_only_its_hooks),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
