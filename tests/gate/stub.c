/* The stub harms no process, and brings the gate in however a program reaches the driver. */
#include <sys/stat.h>

#include "client/common/gate_environment.h"
#include "tests/gate/loading_rig.h"
#include "tests/gate/slice_rig.h"

#define STUB build_path("lib/" GATE_FOLDER "/" GATE_FILE)

static bool has_gate(pid_t pid)
{
    char maps[32];

    snprintf(maps, sizeof(maps), "/proc/%d/maps", pid);
    RUN(&printed, "grep", "-q", GATE_MAIN_FILE, maps);
    return printed.status == 0;
}

static struct gated_program *start_strict(void)
{
    return PROGRAM("p", "--strict", "--", LOADING_PROGRAM);
}

TEST(the_gate_comes_only_with_a_driver)
{
    struct gated_program *program = start_strict();

    ask(program, "open libm.so.6");
    tell(program, "call cuInit");
    assert_int_equal(await_answer(program), NOT_FOUND);
    assert_false(has_gate(program->pid));
    ask(program, "open libcuda.so.1");
    ask(program, "call cuInit");
    assert_true(has_gate(program->pid));
    assert_gated(program, 0);
}

TEST(the_run_survives_a_cleared_environment)
{
    struct gated_program *program = start_strict();

    ask(program, "clear-environment");
    ask(program, "open %s", LINKED_PLUGIN);
    assert_gated(program, 0);
}

/* A plain path is examined at once, and a bare name at the next dlsym(). */
TEST(a_deeply_bound_library_is_gated)
{
    plain_build_only();
    for (int i = 0; i < 4; i++) {
        const char *name = i % 2 ? "linked_plugin.so" : "opening_plugin.so";
        struct gated_program *program = start_strict();

        ask(program, "open-deep %s", i < 2 ? name : build_path("tests/gate/%s", name));
        assert_gated(program, 0);
    }
}

static void assert_reported(const char *variable, const char *command, const char *plugin,
                            const char *cause)
{
    struct gated_program *program =
        PROGRAM("p", "--strict", "--", "env", variable, LOADING_PROGRAM);

    tell(program, "%s %s\nlaunch", command, plugin);
    assert_int_equal(program_finish(program), 1);
    assert_contains(program->said, cause);

    program = PROGRAM("p", "--", "env", variable, LOADING_PROGRAM);
    ask(program, "%s %s", command, plugin);
    ask(program, "launch");
    assert_int_equal(program_finish(program), 0);
    assert_contains(program->said, cause);
    assert_contains(program->said, "running unmanaged");
}

TEST(a_driver_that_the_gate_cannot_reach_is_reported)
{
    plain_build_only();
    assert_reported("A=", "open-apart", "libcuda.so.1", "dlmopen()");
    assert_reported("A=", "open-apart", "linked_plugin.so", "dlmopen()");
    assert_reported("A=", "open-apart", "opening_plugin.so", "dlmopen()");
    assert_reported("PLUGIN_OPENS_EARLY=1", "open-deep", "opening_plugin.so", "RTLD_DEEPBIND");
}

TEST(status_names_the_way_around_the_gate)
{
    struct gated_program *program;

    plain_build_only();
    program = PROGRAM("p", "--", LOADING_PROGRAM);
    ask(program, "open libcuda.so.1");
    ask(program, "launch");
    ask(program, "open-apart %s", LINKED_PLUGIN);
    await_true(queue_named("p")->gate->n_unpaced == 1);
    CTL(0, "status");
    assert_contains(printed.text, "dlmopen");
}

TEST(a_namespace_without_a_driver_is_left_alone)
{
    struct gated_program *program;

    plain_build_only();
    program = start_strict();
    ask(program, "open-apart %s", OPENING_PLUGIN);
    assert_false(has_gate(program->pid));
    ask(program, "close");
    ask(program, "open libcuda.so.1");
    assert_gated(program, 0);
}

/* Returns an assignment that preloads a copy of the stub, which has no gate beside it. */
static const char *preload_lone_stub(void)
{
    static char assignment[PATH_MAX + 16];

    RUN(&printed, "cp", STUB, scratch_path(GATE_FILE));
    snprintf(assignment, sizeof(assignment), "LD_PRELOAD=%s", scratch_path(GATE_FILE));
    return assignment;
}

TEST(a_missing_gate_is_reported)
{
    assert_reported(preload_lone_stub(), "open", "linked_plugin.so", "cannot load the gate");
    assert_reported(preload_lone_stub(), "open", "libcuda.so.1", "cannot load the gate");
}

TEST(a_second_stub_only_passes_calls_on)
{
    struct gated_program *program;

    preload_lone_stub();
    program = PROGRAM("p", "--strict", "--", "sh", "-c", "LD_PRELOAD=$LD_PRELOAD:$1 exec \"$0\"",
                      LOADING_PROGRAM, scratch_path(GATE_FILE));
    ask(program, "open %s", LINKED_PLUGIN);
    assert_gated(program, 0);
}

TEST(a_program_with_address_sanitizer_starts_and_is_gated)
{
    struct gated_program *program = PROGRAM("p", "--strict", "--", "env", "-u", "ASAN_OPTIONS",
                                            build_path("tests/gate/sanitized_program"));

    ask(program, "open libcuda.so.1");
    assert_gated(program, 0);
}

/* A shell's script that runs its arguments in a mount namespace whose /etc is the folder $0. */
#define WITH_ETC "mount --bind \"$0\" /etc && exec \"$@\""
#define PRELOADED(...)                                                                             \
    WORDS("unshare", "--map-root-user", "--mount", "sh", "-c", WITH_ETC, scratch_path("etc"),      \
          __VA_ARGS__)

static void make_etc(void)
{
    mkdir(scratch_path("etc"), 0755);
    RUN(&printed, "sh", "-c", "echo \"$0\" >\"$1\"", STUB, scratch_path("etc/ld.so.preload"));
    run_program(&printed, PRELOADED("true"));
    if (printed.status != 0)
        skip();
}

TEST(ld_so_preload_gives_time_slices)
{
    make_etc();
    JOINED("top", "--priority", "50");
    join(program_exec(PRELOADED(build_path("tests/gate/program"))), "program");
    await_slice("program", SHORT_SLICE, BECAUSE_BELOW);
}

TEST(the_daemon_is_never_gated)
{
    struct daemon daemon;

    setenv("LD_PRELOAD", STUB, true);
    daemon_start(&daemon, "{}");
    unsetenv("LD_PRELOAD");
    assert_string_equal(daemon_status(&daemon)->devices[0]->backend, "cuda");
    assert_false(has_gate(daemon.pid));
    daemon_stop(&daemon);
}

TEST(the_stub_needs_only_the_oldest_libc)
{
    const char *needs = "readelf -dV \"$0\" | sed -n 's/.*NEEDED.*\\[\\(.*\\)]/\\1/p;"
                        "s/.*Name: \\([^ ]*\\) .*/\\1/p' | grep -vxE 'ld-linux.*|GLIBC_2.(2.5|17)'";

    RUN(&printed, "sh", "-c", needs, STUB);
    assert_string_equal(printed.text, "libc.so.6\n");
}

TEST(the_stub_exports_the_gates_hooks_and_little_else)
{
    const char *differences =
        "for file; do nm -D --defined-only \"$file\"; done | cut -d ' ' -f 3 |"
        "LC_ALL=C sort | uniq -u | grep -v ^gpuarb_stub_";

    plain_build_only();
    RUN(&printed, "sh", "-c", differences, "sh", STUB,
        build_path("lib/" GATE_FOLDER "/" GATE_MAIN_FILE));
    assert_string_equal(printed.text, "__asan_default_options\ndlmopen\ndlopen\ndlsym\ndlvsym\n"
                                      "gpuarb_gate_bypassed\ngpuarb_gate_look_up\nioctl\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(the_gate_comes_only_with_a_driver),
        GATE_TEST(the_run_survives_a_cleared_environment),
        GATE_TEST(a_deeply_bound_library_is_gated),
        GATE_TEST(a_driver_that_the_gate_cannot_reach_is_reported),
        GATE_TEST(status_names_the_way_around_the_gate),
        GATE_TEST(a_namespace_without_a_driver_is_left_alone),
        GATE_TEST(a_missing_gate_is_reported),
        GATE_TEST(a_second_stub_only_passes_calls_on),
        GATE_TEST(a_program_with_address_sanitizer_starts_and_is_gated),
        SLICED_TEST(ld_so_preload_gives_time_slices),
        GATE_TEST(the_daemon_is_never_gated),
        GATE_TEST(the_stub_needs_only_the_oldest_libc),
        GATE_TEST(the_stub_exports_the_gates_hooks_and_little_else),
    };

    return run_tests_on_double(tests, ARRAY_SIZE(tests));
}
