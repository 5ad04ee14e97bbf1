#include "tests/backend/rig.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memfd.h"

const struct backend *backend;
struct device_info device;
atomic_uint notifications;

static struct module *builtin, *testing;

/* The resources that the running test holds. They are released in reverse order. */
static struct holding {
    void (*release)(void *thing);
    void *thing;
} holdings[4096];
static size_t holding_count;

static void *hold(void *thing, void (*release)(void *thing))
{
    assert_non_null(thing);
    assert_true(holding_count < ARRAY_SIZE(holdings));
    holdings[holding_count++] = (struct holding){ release, thing };
    return thing;
}

static void *scratch(size_t bytes)
{
    return hold(calloc(1, MAX(bytes, 1)), free);
}

bool backend_is(const char *name)
{
    return strcmp(backend->name, name) == 0;
}

void rig_pause(int64_t until, const char *awaited)
{
    int64_t now = clock_now();

    if (now > until)
        fail_msg("gave up waiting for %s", awaited);
    sleep_until(now + 20 * USEC);
}

struct image read_image(const char *name, const char *suffix)
{
    char program[PATH_MAX] = "", path[2 * PATH_MAX];
    struct stat status;
    void *data = NULL;
    int fd;

    assert_true(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    snprintf(path, sizeof(path), "%s/../kernels/%s.%s", dirname(program), name, suffix);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct image){ 0 };
    assert_int_equal(fstat(fd, &status), 0);
    assert_ok(memfd_read(fd, (size_t)status.st_size, &data, &why));
    close(fd);
    return (struct image){ hold(data, free), (size_t)status.st_size };
}

const char *native_suffix(void)
{
    static char suffix[sizeof(device.architecture) + sizeof(".co")];

    if (!backend_is("hip"))
        return backend_is("cuda") ? "ptx" : "so";
    snprintf(suffix, sizeof(suffix), "%.*s.co", (int)strcspn(device.architecture, ":"),
             device.architecture);
    return suffix;
}

/* Loads from an exactly sized copy that is then freed, so that the sanitizer sees any misuse. */
static int load_copy(struct image image, struct module **module, struct reason *why)
{
    char *copy;
    int r;

    if (!image.data)
        return fail(why, -ENOENT, "the module has not been built; run make test-programs");
    copy = calloc(1, image.bytes + 1);
    if (!copy)
        return fail_no_memory(why);
    memcpy(copy, image.data, image.bytes);
    r = backend->module_load(copy, image.bytes, module, why);
    free(copy);
    return r;
}

static void release_module(void *module)
{
    backend->module_unload(module);
}

struct module *load_image(struct image image)
{
    struct module *module = NULL;

    assert_ok(load_copy(image, &module, &why));
    return hold(module, release_module);
}

void assert_refused(struct image image, const char *cause)
{
    struct reason why = { "" };
    struct module *module;
    int r = load_copy(image, &module, &why);

    if (r != -ENOEXEC || !why.text[0])
        fail_msg("an image of %zu bytes gave %d: \"%s\"", image.bytes, r, why.text);
    assert_contains(why.text, cause);
}

static const struct kernel *find_kernel(const struct module *module, const char *name)
{
    for (size_t i = 0; i < module->kernel_count; i++)
        if (strcmp(module->kernels[i].name, name) == 0)
            return &module->kernels[i];
    return NULL;
}

const struct kernel *kernel_in(const struct module *module, const char *name)
{
    const struct kernel *kernel = find_kernel(module, name);

    if (!kernel)
        fail_msg("no kernel is named %s", name);
    return kernel;
}

const struct kernel *kernel_named(const char *name)
{
    return kernel_in(find_kernel(builtin, name) ? builtin : testing, name);
}

static void release_host(void *thing)
{
    struct region *region = thing;

    backend->host_unpin(region);
    munmap(region->host, region->bytes);
}

struct location host_buffer(uint64_t bytes)
{
    struct region *region = scratch(sizeof(*region));
    int fd;

    region->bytes = round_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    assert_ok(fd = memfd_of_size("host buffer", region->bytes, &why));
    assert_ok(memfd_map(fd, region->bytes, &region->host, &why));
    close(fd);
    assert_ok(backend->host_pin(region, &why));
    hold(region, release_host);
    return (struct location){ region->address, region->host };
}

static void release_device(void *region)
{
    backend->memory_release(region);
}

struct location device_buffer(uint64_t bytes)
{
    struct region *region = scratch(sizeof(*region));
    int fd = -1;

    region->bytes = round_up(bytes, device.memory_granule);
    assert_ok(backend->memory_create(region, &fd, &why));
    if (fd >= 0)
        close(fd);
    hold(region, release_device);
    return (struct location){ .address = region->address };
}

struct location offset_by(struct location location, uint64_t bytes)
{
    return (struct location){ location.address + bytes,
                              location.host ? (char *)location.host + bytes : NULL };
}

struct operation launch_of(const struct kernel *kernel, struct shape shape,
                           const struct argument *arguments)
{
    char *block = scratch(kernel->argument_bytes);
    struct operation operation = {
        .kind = OPERATION_LAUNCH,
        .launch = { .kernel = kernel, .shared_bytes = shape.shared_bytes, .arguments = block },
    };
    uint32_t i;

    for (i = 0; i < 3; i++) {
        operation.launch.grid[i] = MAX(shape.grid[i], 1);
        operation.launch.block[i] = MAX(shape.block[i], 1);
    }
    for (i = 0; arguments[i].value; i++) {
        assert_true(i < kernel->parameter_count);
        assert_int_equal(arguments[i].bytes, kernel->parameters[i].size);
        memcpy(block + kernel->parameters[i].offset, arguments[i].value, arguments[i].bytes);
    }
    assert_int_equal(i, kernel->parameter_count);
    return operation;
}

struct operation copy_of(struct location to, struct location from, uint64_t bytes)
{
    return (struct operation){ .kind = OPERATION_COPY, .copy = { to, from, bytes } };
}

struct operation fill_of(struct location to, uint64_t bytes, uint8_t value)
{
    return (struct operation){ .kind = OPERATION_FILL, .fill = { to, bytes, value } };
}

void stream_close(struct rig_stream *stream)
{
    drain(stream);
    if (stream->handle)
        backend->stream_destroy(stream->handle);
    stream->handle = NULL;
}

static void release_stream(void *stream)
{
    stream_close(stream);
}

struct rig_stream *stream_with(struct stream_spec spec)
{
    struct rig_stream *stream = scratch(sizeof(*stream));

    if (!spec.masked)
        spec.cus = cu_set_range(0, device.cus.count);
    assert_ok(backend->stream_create(&spec, &stream->handle, &why));
    return hold(stream, release_stream);
}

struct rig_stream *stream_at(unsigned level)
{
    return stream_with((struct stream_spec){ .level = level });
}

struct rig_stream *stream_on(struct cu_set cus, unsigned level)
{
    return stream_with((struct stream_spec){ .masked = true, .level = level, .cus = cus });
}

static void release_graph(void *graph)
{
    backend->graph_destroy(graph);
}

struct operation graph_of(struct rig_stream *stream, const struct operation *operations,
                          size_t count)
{
    struct graph *graph = NULL;

    if (!backend->graph_create) {
        skip();
        abort(); /* cmocka does not declare that skip() never returns */
    }
    assert_ok(backend->graph_create(stream->handle, operations, count, &graph, &why));
    return (struct operation){ .kind = OPERATION_GRAPH, .graph = hold(graph, release_graph) };
}

void submit_timed(struct rig_stream *stream, struct operation operation, unsigned timing)
{
    if (stream->in_flight == STREAM_DEPTH)
        finish_one(stream);
    assert_ok(backend->submit(stream->handle, &operation, timing, &why));
    stream->in_flight++;
}

void submit(struct rig_stream *stream, struct operation operation)
{
    submit_timed(stream, operation, 0);
}

bool poll_once(struct rig_stream *stream, struct span *span)
{
    int finished;

    assert_ok(finished = backend->poll(stream->handle, span, &why));
    assert_in_range(finished, 0, 1);
    stream->in_flight -= (unsigned)finished;
    return finished;
}

struct span finish_one(struct rig_stream *stream)
{
    struct span span = { 0 };

    await(poll_once(stream, &span));
    return span;
}

void drain(struct rig_stream *stream)
{
    while (stream->in_flight > 0)
        finish_one(stream);
}

void run(struct rig_stream *stream, struct operation operation)
{
    submit(stream, operation);
    drain(stream);
}

uint32_t blocker_begun(struct location blocker)
{
    return __atomic_load_n(&((struct blocker *)blocker.host)->begun, __ATOMIC_ACQUIRE);
}

static void set_released(void *blocker)
{
    __atomic_store_n(&((struct blocker *)blocker)->released, 1, __ATOMIC_RELEASE);
}

void blocker_release(struct location blocker)
{
    set_released(blocker.host);
}

struct operation blocker_of(struct location blocker, uint32_t blocks, int64_t limit_ns)
{
    hold(blocker.host, set_released);
    return LAUNCH("blocker", SHAPE(blocks, 1), POINTER(blocker), VALUE(int64_t, limit_ns));
}

static void release_all_of_kind(void (*release)(void *thing))
{
    for (size_t i = 0; i < holding_count; i++)
        if (holdings[i].release == release)
            release(holdings[i].thing);
}

int rig_teardown(void **state)
{
    (void)state;
    release_all_of_kind(set_released);
    release_all_of_kind(release_stream);
    while (holding_count > 0) {
        holding_count--;
        holdings[holding_count].release(holdings[holding_count].thing);
    }
    return 0;
}

static void on_progress(void)
{
    notifications++;
}

int rig_open(const char *name, const struct backend_options *options, struct reason *why)
{
    static struct device_info devices[DEVICES_MAX];
    int r;

    backend = backend_named(name);
    if (!backend)
        return fail(why, -EINVAL, "no back end is named \"%s\"", name);
    r = backend->probe(options, devices, why);
    if (r < 0)
        return r;
    device = devices[0];
    r = backend->open(options, 0, on_progress, why);
    if (r >= 0)
        r = backend->module_load(NULL, 0, &builtin, why);
    if (r >= 0)
        r = load_copy(read_image("testing", native_suffix()), &testing, why);
    return r == -ENODEV ? -EIO : MIN(r, 0); /* a device that probe found must work */
}

void rig_close(void)
{
    rig_teardown(NULL);
    backend->module_unload(testing);
    backend->module_unload(builtin);
}
