/* For the tests that drive loading_program.c. Its queue is named "p". */
#pragma once

#include "tests/gate/loading_program.h"
#include "tests/gate/rig.h"
#include "tests/integration/ctl.h"

#define LOADING_PROGRAM build_path("tests/gate/loading_program")
#define LINKED_PLUGIN build_path("tests/gate/linked_plugin.so")
#define OPENING_PLUGIN build_path("tests/gate/opening_plugin.so")

static inline void assert_pause_holds(struct gated_program *program, const char *command,
                                      unsigned result)
{
    await_true(queue_named("p") && queue_named("p")->pending == 0);
    CTL(0, "pause", "p");
    tell(program, "%s", command);
    assert_is_held(program, "p");
    CTL(0, "resume", "p");
    assert_int_equal(await_answer(program), result);
}

/* Also finishes the program, and requires that it has had no warning. */
static inline void assert_gated(struct gated_program *program, unsigned result)
{
    tell(program, "launch");
    assert_int_equal(await_answer(program), result);
    assert_pause_holds(program, "launch", result);
    assert_int_equal(program_finish(program), 0);
    assert_string_equal(program->said, "");
    await_true(!queue_named("p"));
}
