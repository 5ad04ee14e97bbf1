#include "daemon/backend/hip/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "daemon/backend/hip/msgpack.h"
#include "proto/limits.h"

enum {
    KERNELS_MAX = 1 << 16,
    HIDDEN_ARGUMENTS_MAX = 64,
};

static int damaged(struct reason *why, const char *what)
{
    return fail(why, -ENOEXEC, "damaged code object: its metadata %s", what);
}

static bool is_hidden(struct msgpack_text kind)
{
    kind.length = MIN(kind.length, strlen("hidden_"));
    return msgpack_text_is(kind, "hidden_");
}

/* The kind stays PARAMETER_UNKNOWN for OpenCL's images, samplers, pipes and local pointers. */
static struct parameter read_parameter(struct msgpack *reader, bool *hidden)
{
    struct parameter parameter = { 0 };
    struct msgpack_text kind = { "", 0 };

    for (size_t pairs = msgpack_map(reader); pairs > 0 && !reader->damaged; pairs--) {
        struct msgpack_text key = msgpack_text(reader);

        if (msgpack_text_is(key, ".offset"))
            parameter.offset = msgpack_uint32(reader);
        else if (msgpack_text_is(key, ".size"))
            parameter.size = msgpack_uint32(reader);
        else if (msgpack_text_is(key, ".value_kind"))
            kind = msgpack_text(reader);
        else
            msgpack_skip(reader);
    }
    if (msgpack_text_is(kind, "by_value"))
        parameter.kind = PARAMETER_VALUE;
    else if (msgpack_text_is(kind, "global_buffer") && parameter.size == sizeof(uint64_t))
        parameter.kind = PARAMETER_POINTER;
    *hidden = is_hidden(kind);
    return parameter;
}

static int read_parameters(struct msgpack *reader, struct kernel *kernel, uint32_t segment_bytes,
                           struct reason *why)
{
    size_t count = msgpack_array(reader);
    struct parameter *parameters;

    if (count > ARGUMENT_BYTES_MAX + HIDDEN_ARGUMENTS_MAX)
        return fail(why, -ENOEXEC, "it has %zu parameters", count);
    kernel->parameters = parameters = calloc(MAX(count, 1), sizeof(*parameters));
    if (!parameters)
        return fail_no_memory(why);

    for (uint32_t i = 0, end = 0; i < count; i++) {
        bool hidden;
        struct parameter parameter = read_parameter(reader, &hidden);

        if (reader->damaged || parameter.offset < end ||
            !range_fits(parameter.offset, parameter.size, segment_bytes))
            return damaged(why, "misplaces a parameter");
        end = parameter.offset + parameter.size;
        if (hidden)
            continue;
        if (parameter.kind == PARAMETER_UNKNOWN)
            return fail(why, -ENOEXEC, "parameter %u is neither a pointer nor a value", i);
        parameters[kernel->parameter_count++] = parameter;
        kernel->argument_bytes = end;
    }
    return 0;
}

static int read_kernel(struct msgpack *reader, struct kernel *kernel, struct reason *why)
{
    struct msgpack_text name = { "", 0 };
    struct msgpack arguments = { 0 };
    uint32_t segment_bytes = 0;
    int r;

    for (size_t pairs = msgpack_map(reader); pairs > 0 && !reader->damaged; pairs--) {
        struct msgpack_text key = msgpack_text(reader);

        if (msgpack_text_is(key, ".args"))
            arguments = *reader; /* read last, since they are judged by keys that come later */
        if (msgpack_text_is(key, ".name"))
            name = msgpack_text(reader);
        else if (msgpack_text_is(key, ".kernarg_segment_size"))
            segment_bytes = msgpack_uint32(reader);
        else if (msgpack_text_is(key, ".group_segment_fixed_size"))
            kernel->static_shared_bytes = msgpack_uint32(reader);
        else if (msgpack_text_is(key, ".max_flat_workgroup_size"))
            kernel->max_threads = msgpack_uint32(reader);
        else
            msgpack_skip(reader);
    }
    if (reader->damaged || name.length == 0 || memchr(name.start, '\0', name.length) ||
        kernel->max_threads == 0)
        return damaged(why, "describes only part of a kernel");
    kernel->name = strndup(name.start, name.length);
    if (!kernel->name)
        return fail_no_memory(why);

    r = arguments.at ? read_parameters(&arguments, kernel, segment_bytes, why) : 0;
    return r < 0 ? fail_in(why, r, "kernel %s", text_quote(kernel->name).text) : 0;
}

static int read_kernels(struct msgpack *reader, struct hip_metadata *metadata, struct reason *why)
{
    size_t count = msgpack_array(reader);
    int r = 0;

    if (metadata->kernels)
        return damaged(why, "lists its kernels twice");
    if (count > KERNELS_MAX)
        return fail(why, -ENOEXEC, "the code object has over %d kernels", KERNELS_MAX);
    metadata->kernels = calloc(MAX(count, 1), sizeof(*metadata->kernels));
    if (!metadata->kernels)
        return fail_no_memory(why);
    while (r == 0 && metadata->kernel_count < count)
        r = read_kernel(reader, &metadata->kernels[metadata->kernel_count++], why);
    return r;
}

static void read_target(struct msgpack *reader, struct hip_metadata *metadata)
{
    struct msgpack_text target = msgpack_text(reader);
    size_t length = MIN(target.length, sizeof(metadata->target) - 1);

    memcpy(metadata->target, target.start, length);
    metadata->target[length] = '\0';
    text_make_plain(metadata->target);
}

int hip_metadata_read(const void *note, size_t bytes, struct hip_metadata *metadata,
                      struct reason *why)
{
    struct msgpack reader = { .at = note, .end = (const uint8_t *)note + bytes };
    int r = 0;

    *metadata = (struct hip_metadata){ 0 };
    for (size_t pairs = msgpack_map(&reader); pairs > 0 && r == 0 && !reader.damaged; pairs--) {
        struct msgpack_text key = msgpack_text(&reader);

        if (msgpack_text_is(key, "amdhsa.kernels"))
            r = read_kernels(&reader, metadata, why);
        else if (msgpack_text_is(key, "amdhsa.target"))
            read_target(&reader, metadata);
        else
            msgpack_skip(&reader);
    }
    if (r == 0 && (reader.damaged || !metadata->kernels || !metadata->target[0]))
        r = damaged(why, "cannot be read");
    if (r < 0)
        hip_metadata_clear(metadata);
    return r;
}

void hip_metadata_clear(struct hip_metadata *metadata)
{
    for (size_t i = 0; i < metadata->kernel_count; i++) {
        free((void *)metadata->kernels[i].name);
        free((void *)metadata->kernels[i].parameters);
    }
    free(metadata->kernels);
    *metadata = (struct hip_metadata){ 0 };
}
