#include "daemon/backend/hip/metadata.h"

#include <msgpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proto/limits.h"

enum {
    KERNELS_MAX = 1 << 16,
    HIDDEN_ARGUMENTS_MAX = 64,
    VALUES_MAX = 1 << 23, /* bounds the memory of the unpacked tree */
};

/* A key of a map, with the type that its value must have. */
struct metadata_field {
    const char *key;
    msgpack_object_type type;
    msgpack_object_union *value; /* left alone if the key is absent */
};

static int damaged(struct reason *why, const char *what)
{
    return fail(why, -ENOEXEC, "damaged code object: its metadata %s", what);
}

static bool starts_with(msgpack_object_str text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.ptr, prefix, strlen(prefix)) == 0;
}

static bool text_is(msgpack_object_str text, const char *string)
{
    return text.size == strlen(string) && starts_with(text, string);
}

/* Ignores unknown keys. Fails on a repeated key, a wrong type, or a number over 32 bits. */
static bool read_map(const msgpack_object *map, const struct metadata_field *fields, size_t count)
{
    if (map->type != MSGPACK_OBJECT_MAP)
        return false;
    for (const struct metadata_field *field = fields; field < fields + count; field++) {
        bool seen = false;

        for (uint32_t i = 0; i < map->via.map.size; i++) {
            const msgpack_object_kv *pair = &map->via.map.ptr[i];

            if (pair->key.type != MSGPACK_OBJECT_STR || !text_is(pair->key.via.str, field->key))
                continue;
            if (seen || pair->val.type != field->type)
                return false;
            if (field->type == MSGPACK_OBJECT_POSITIVE_INTEGER && pair->val.via.u64 > UINT32_MAX)
                return false;
            *field->value = pair->val.via;
            seen = true;
        }
    }
    return true;
}

/* The kind stays PARAMETER_UNKNOWN for OpenCL's images, samplers, pipes and local pointers. */
static bool read_parameter(const msgpack_object *map, struct parameter *parameter, bool *hidden)
{
    msgpack_object_union offset = { .u64 = 0 }, size = { .u64 = 0 }, kind = { .str.size = 0 };
    const struct metadata_field fields[] = {
        { ".offset", MSGPACK_OBJECT_POSITIVE_INTEGER, &offset },
        { ".size", MSGPACK_OBJECT_POSITIVE_INTEGER, &size },
        { ".value_kind", MSGPACK_OBJECT_STR, &kind },
    };

    if (!read_map(map, fields, ARRAY_SIZE(fields)))
        return false;
    *parameter = (struct parameter){ .offset = (uint32_t)offset.u64, .size = (uint32_t)size.u64 };
    if (text_is(kind.str, "by_value"))
        parameter->kind = PARAMETER_VALUE;
    else if (text_is(kind.str, "global_buffer") && parameter->size == sizeof(uint64_t))
        parameter->kind = PARAMETER_POINTER;
    *hidden = starts_with(kind.str, "hidden_");
    return true;
}

static int read_parameters(msgpack_object_array list, struct kernel *kernel, uint64_t segment_bytes,
                           struct reason *why)
{
    struct parameter *parameters;

    if (list.size > ARGUMENT_BYTES_MAX + HIDDEN_ARGUMENTS_MAX)
        return fail(why, -ENOEXEC, "it has %u parameters", list.size);
    kernel->parameters = parameters = calloc(MAX(list.size, 1), sizeof(*parameters));
    if (!parameters)
        return fail_no_memory(why);

    for (uint32_t i = 0, end = 0; i < list.size; i++) {
        struct parameter parameter;
        bool hidden;

        if (!read_parameter(&list.ptr[i], &parameter, &hidden) || parameter.offset < end ||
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

static int read_kernel(const msgpack_object *map, struct kernel *kernel, struct reason *why)
{
    msgpack_object_union name = { .str.size = 0 }, arguments = { .array.size = 0 };
    msgpack_object_union segment = { .u64 = 0 }, shared = { .u64 = 0 }, threads = { .u64 = 0 };
    const struct metadata_field fields[] = {
        { ".name", MSGPACK_OBJECT_STR, &name },
        { ".args", MSGPACK_OBJECT_ARRAY, &arguments },
        { ".kernarg_segment_size", MSGPACK_OBJECT_POSITIVE_INTEGER, &segment },
        { ".group_segment_fixed_size", MSGPACK_OBJECT_POSITIVE_INTEGER, &shared },
        { ".max_flat_workgroup_size", MSGPACK_OBJECT_POSITIVE_INTEGER, &threads },
    };
    int r;

    if (!read_map(map, fields, ARRAY_SIZE(fields)) || name.str.size == 0 ||
        memchr(name.str.ptr, '\0', name.str.size) || threads.u64 == 0)
        return damaged(why, "describes only part of a kernel");
    kernel->static_shared_bytes = (uint32_t)shared.u64;
    kernel->max_threads = (uint32_t)threads.u64;
    kernel->name = strndup(name.str.ptr, name.str.size);
    if (!kernel->name)
        return fail_no_memory(why);

    r = read_parameters(arguments.array, kernel, segment.u64, why);
    return r < 0 ? fail_in(why, r, "kernel %s", text_quote(kernel->name).text) : 0;
}

static int read_root(const msgpack_object *map, struct hip_metadata *metadata, struct reason *why)
{
    msgpack_object_union target = { .str.size = 0 }, kernels = { .array.size = UINT32_MAX };
    const struct metadata_field fields[] = {
        { "amdhsa.target", MSGPACK_OBJECT_STR, &target },
        { "amdhsa.kernels", MSGPACK_OBJECT_ARRAY, &kernels },
    };
    struct kernel *all;
    size_t count;
    int r = 0;

    if (!read_map(map, fields, ARRAY_SIZE(fields)) || target.str.size == 0 ||
        target.str.ptr[0] == '\0' || kernels.array.size == UINT32_MAX)
        return damaged(why, "cannot be read");
    /* The linker joins only objects whose targets agree. */
    if (!*metadata->target)
        memcpy(metadata->target, target.str.ptr,
               MIN(target.str.size, sizeof(metadata->target) - 1));
    text_make_plain(metadata->target);

    count = metadata->kernel_count + kernels.array.size;
    if (count > KERNELS_MAX)
        return fail(why, -ENOEXEC, "the code object has over %d kernels", KERNELS_MAX);
    all = reallocarray(metadata->kernels, MAX(count, 1), sizeof(*all));
    if (!all)
        return fail_no_memory(why);
    metadata->kernels = all;
    for (uint32_t i = 0; r == 0 && i < kernels.array.size; i++) {
        all[metadata->kernel_count] = (struct kernel){ 0 };
        r = read_kernel(&kernels.array.ptr[i], &all[metadata->kernel_count++], why);
    }
    return r;
}

/* Steps over the header of an array or a map. Returns its count of values, or -1 for a scalar. */
static int64_t read_container_header(const uint8_t *note, size_t bytes, size_t *at)
{
    uint8_t tag = note[*at];
    bool is_short = tag >= 0x80 && tag <= 0x9f; /* the count is in the tag */
    bool is_map = is_short ? tag <= 0x8f : tag >= 0xde;
    int64_t count = is_short ? tag & 0xf : 0;

    if (!is_short && (tag < 0xdc || tag > 0xdf))
        return -1;
    ++*at;
    for (int left = tag & 1 ? 4 : 2; !is_short && left > 0 && *at < bytes; left--)
        count = count << 8 | note[(*at)++];
    return is_map ? 2 * count : count;
}

/*
 * msgpack-c allocates an array or a map as soon as it has read the count, so five hostile bytes
 * could ask for 100 GB. Each value takes at least a byte, which bounds the sum of honest counts.
 */
static bool counts_are_possible(const void *note, size_t bytes)
{
    size_t at = 0, claimed = 1;
    msgpack_unpacked scalar;
    bool possible = true;

    msgpack_unpacked_init(&scalar);
    for (size_t seen = 0; possible && seen < claimed && at < bytes; seen++) {
        int64_t count = read_container_header(note, bytes, &at);

        if (count < 0)
            possible = msgpack_unpack_next(&scalar, note, bytes, &at) == MSGPACK_UNPACK_SUCCESS;
        else
            possible = (claimed += (size_t)count) <= MIN(bytes, VALUES_MAX);
    }
    msgpack_unpacked_destroy(&scalar);
    return possible;
}

int hip_metadata_read(const void *note, size_t bytes, struct hip_metadata *metadata,
                      struct reason *why)
{
    msgpack_unpacked tree;
    int r;

    msgpack_unpacked_init(&tree);
    if (counts_are_possible(note, bytes) &&
        msgpack_unpack_next(&tree, note, bytes, NULL) == MSGPACK_UNPACK_SUCCESS)
        r = read_root(&tree.data, metadata, why);
    else
        r = damaged(why, "cannot be read");
    msgpack_unpacked_destroy(&tree);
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
