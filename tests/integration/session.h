/*
 * A session is a client of libgpuarb-client with a queue, the test kernels and their buffers. These
 * functions fail the test on any error, which cmocka allows only on the main thread.
 */
#pragma once

#include <errno.h>
#include <gpuarb.h>

#include "tests/integration/harness.h"
#include "tests/kernels/testing.h"

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        int result_ = (call);                                                                      \
        if (result_ < 0)                                                                           \
            fail_msg("%s gave %d: %s", #call, result_, gpuarb_error());                            \
    } while (0)

/* The call must fail with this code, and with these words in its reason. */
#define assert_refused(call, code, words)                                                          \
    do {                                                                                           \
        int result_ = (call);                                                                      \
        if (result_ != (code))                                                                     \
            fail_msg("%s gave %d, not %s: %s", #call, result_, #code,                              \
                     result_ < 0 ? gpuarb_error() : "");                                           \
        assert_contains(gpuarb_error(), words);                                                    \
    } while (0)

/* These macros make compound literals, which are valid to the end of the enclosing block. */
#define CONTRACT(...) (&(struct gpuarb_contract)GPUARB_INIT(gpuarb_contract, __VA_ARGS__))
#define OPTIONS(...) (&(struct gpuarb_job_options)GPUARB_INIT(gpuarb_job_options, __VA_ARGS__))
#define AFTER(...)                                                                                 \
    .after = (gpuarb_job[]){ __VA_ARGS__ },                                                        \
    .after_count = sizeof((gpuarb_job[]){ __VA_ARGS__ }) / sizeof(gpuarb_job)
#define VALUE(type, number) { .value = &(type){ number }, .value_bytes = sizeof(type) }
#define ARGS(...)                                                                                  \
    .args = (struct gpuarb_arg[]){ __VA_ARGS__ },                                                  \
    .arg_count = sizeof((struct gpuarb_arg[]){ __VA_ARGS__ }) / sizeof(struct gpuarb_arg)

/* Expands to two arguments: an array of steps and its length. */
#define STEPS(...)                                                                                 \
    (struct gpuarb_step[]){ __VA_ARGS__ },                                                         \
        sizeof((struct gpuarb_step[]){ __VA_ARGS__ }) / sizeof(struct gpuarb_step)

#define NOOP GPUARB_LAUNCH(.kernel = "noop", .block = { 1 })
#define IOTA(buffer, first, n)                                                                     \
    GPUARB_LAUNCH(.kernel = "iota", .elements = (n),                                               \
                  ARGS(GPUARB_POINTER(buffer), VALUE(uint32_t, first), VALUE(uint32_t, n)))

/* A step that appends a tag to the session's log, which shows what ran and in which order. */
#define APPEND(session, tag)                                                                       \
    GPUARB_LAUNCH(.module = (session)->module, .kernel = "append", .block = { 1 },                 \
                  ARGS(GPUARB_POINTER((session)->log_buffer), VALUE(uint32_t, tag)))

/*
 * A blocker is a kernel that keeps its job running until the test calls release_blocker(). It gives
 * up after BLOCKER_LIMIT_NS, and session_close() then fails the test.
 */
#define BLOCKER(session, index) BLOCKER_FOR(session, index, BLOCKER_LIMIT_NS)
#define BLOCKER_FOR(session, index, limit_ns)                                                      \
    GPUARB_LAUNCH(.module = (session)->module, .kernel = "blocker", .block = { 1 },                \
                  ARGS({ .buffer = (session)->blocker_buffer,                                      \
                         .offset = (index) * sizeof(struct blocker) },                             \
                       VALUE(uint64_t, limit_ns)))
#define BLOCKER_LIMIT_NS (8 * SEC)

enum {
    BLOCKERS = 4,
    LOG_ENTRIES = 1023,
};

struct session {
    gpuarb_client *client;
    struct gpuarb_device device;
    gpuarb_queue queue;   /* with the default contract */
    gpuarb_module module; /* tests/kernels/testing.c */
    gpuarb_buffer blocker_buffer, log_buffer;
    volatile struct blocker *blockers;
    volatile uint32_t *log;
};

/* flags are those of struct gpuarb_options. */
gpuarb_client *connect_to(const struct daemon *daemon, uint32_t flags);
void session_open(struct session *session, const struct daemon *daemon, uint32_t flags);
void session_close(struct session *session);

/*
 * Connects to the shared daemon as another user. The session has no module, blockers or log. Skips
 * the test unless root runs it.
 */
struct session connect_as(uid_t uid);

/* Makes such a session as this user, in a named context. */
struct session connect_in_context(const char *context);

/* A SESSION_TEST() gets its own session with the shared daemon, as `me`. */
extern struct session *const me;
int session_setup(void **state);
int session_teardown(void **state);
#define SESSION_TEST(name) cmocka_unit_test_setup_teardown(name, session_setup, session_teardown)

/* Returns the path of a module in the build's kernels folder, in a format that the device loads. */
const char *module_path(const struct gpuarb_device *device, const char *name);

int try_queue(gpuarb_client *client, const struct gpuarb_contract *contract);
gpuarb_queue open_queue(struct session *session, const struct gpuarb_contract *contract);
gpuarb_buffer device_buffer(struct session *session, uint64_t bytes);
void *host_buffer(struct session *session, uint64_t bytes, gpuarb_buffer *buffer);

gpuarb_job submit(struct session *session, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t count, const struct gpuarb_job_options *options);

/* Submits a job of `count` spin kernels, each of one block. */
gpuarb_job submit_spins(struct session *session, gpuarb_queue queue, size_t count, int64_t each_ns);

/* Waits for the job, and requires this outcome. */
struct gpuarb_receipt expect(struct session *session, gpuarb_job job, enum gpuarb_outcome outcome);

/* Submits to the session's queue, and expects GPUARB_OK. */
struct gpuarb_receipt run(struct session *session, const struct gpuarb_step *steps, size_t count);

/* Requires that the job has no receipt, once the daemon has handled every request sent so far. */
void expect_pending(struct session *session, gpuarb_job job);

/* Submits BLOCKER(session, index), and returns once it is running. */
gpuarb_job start_blocker(struct session *session, gpuarb_queue queue, unsigned index);
void await_blocker(struct session *session, unsigned index);
void release_blocker(struct session *session, unsigned index);

/* Returns the tags logged so far, such as "3 1 2". The text is valid until the next call. */
const char *log_text(const struct session *session);

void assert_iota(const uint32_t *data, uint32_t first, size_t count);

/* Runs a kernel and checks its result, to show that the session still works. */
void assert_working(struct session *session);
