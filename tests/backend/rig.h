/* Drives one back end directly, as a worker would. A helper that meets an error fails the test. */
#pragma once

#include <stdatomic.h>

#include "tests/test.h"

#include "base/clock.h"
#include "daemon/backend/backend.h"
#include "tests/kernels/testing.h"

/* No wait here is expected to last this long, and no kernel waits longer. */
#define TIMEOUT_NS (20 * SEC)

extern const struct backend *backend;
extern struct device_info device;
extern atomic_uint notifications; /* calls of on_progress */

/* Opens the first device, and loads the built-in and the testing kernels. -ENODEV for none. */
int rig_open(const char *name, const struct backend_options *options, struct reason *why);
void rig_close(void);
bool backend_is(const char *name);

/*
 * Releases the blockers, drains the streams and frees all that the helpers below gave to the test.
 */
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_teardown(name, rig_teardown)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct reason why = { "" };                                                                \
        int result_ = (call);                                                                      \
        if (result_ < 0)                                                                           \
            fail_msg("%s gave %d: %s", #call, result_, why.text);                                  \
    } while (0)

#define await(condition)                                                                           \
    for (int64_t until_ = clock_now() + TIMEOUT_NS; !(condition);)                                 \
    rig_pause(until_, #condition)
void rig_pause(int64_t until, const char *awaited);

/* Modules */

struct image {
    char *data; /* NULL if there is no such file */
    size_t bytes;
};

/* Reads NAME.SUFFIX from the kernels folder beside the program's own. */
struct image read_image(const char *name, const char *suffix);
const char *native_suffix(void);
struct module *load_image(struct image image);
void assert_refused(struct image image, const char *cause);

const struct kernel *kernel_in(const struct module *module, const char *name);
const struct kernel *kernel_named(const char *name); /* built in, or of the testing module */

/* Memory */

struct location host_buffer(uint64_t bytes);
struct location device_buffer(uint64_t bytes);
struct location offset_by(struct location location, uint64_t bytes);

/* Operations */

struct shape {
    uint32_t grid[3], block[3]; /* 0 counts as 1 */
    uint32_t shared_bytes;
};

struct argument {
    const void *value; /* NULL ends a list */
    size_t bytes;
};

#define SHAPE(blocks, threads) ((struct shape){ .grid = { blocks }, .block = { threads } })
#define VALUE(type, value) { &(type){ value }, sizeof(type) }
#define POINTER(location) VALUE(uint64_t, (location).address)
#define NO_ARGUMENTS { NULL, 0 }
#define LAUNCH(name, shape, ...)                                                                   \
    launch_of(kernel_named(name), shape, (struct argument[]){ __VA_ARGS__, NO_ARGUMENTS })

struct operation launch_of(const struct kernel *kernel, struct shape shape,
                           const struct argument *arguments);
struct operation copy_of(struct location to, struct location from, uint64_t bytes);
struct operation fill_of(struct location to, uint64_t bytes, uint8_t value);

/* Streams */

struct rig_stream {
    struct stream *handle;
    unsigned in_flight;
};

struct rig_stream *stream_with(struct stream_spec spec);
struct rig_stream *stream_at(unsigned level);
struct rig_stream *stream_on(struct cu_set cus, unsigned level);
void stream_close(struct rig_stream *stream);

/* Skips the test where the back end has no graphs. */
struct operation graph_of(struct rig_stream *stream, const struct operation *operations,
                          size_t count);

void submit_timed(struct rig_stream *stream, struct operation operation, unsigned timing);
void submit(struct rig_stream *stream, struct operation operation);
bool poll_once(struct rig_stream *stream, struct span *span);
struct span finish_one(struct rig_stream *stream);
void drain(struct rig_stream *stream);
void run(struct rig_stream *stream, struct operation operation); /* submits and drains */

/*
 * A blocker is a kernel whose blocks hold their CUs until the test releases them through a host
 * buffer, or for limit_ns each. Create buffers and streams before submitting a blocker, because on
 * a GPU those calls can wait for kernels.
 */
struct operation blocker_of(struct location blocker, uint32_t blocks, int64_t limit_ns);
uint32_t blocker_begun(struct location blocker);
void blocker_release(struct location blocker);
