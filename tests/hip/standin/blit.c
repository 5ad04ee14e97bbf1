/* CPU versions of the kernels that HIP uses to fill and copy. Their arguments changed in HIP 6. */
#include <string.h>
#include <sys/mman.h>

#include "base/hip_abi.h"
#include "tests/hip/standin/standin.h"

hip_error hipRuntimeGetVersion(int *version);

/* Zeroing drops whole pages where it can, so that it needs no real memory. */
static void repeat(char *to, size_t bytes, const char *pattern, size_t pattern_bytes)
{
    if (memcmp(pattern, pattern + 1, pattern_bytes - 1) != 0) {
        for (size_t i = 0; i < bytes; i++)
            to[i] = pattern[i % pattern_bytes];
    } else if (pattern[0] != 0 || bytes % MIB != 0 || madvise(to, bytes, MADV_REMOVE) != 0) {
        memset(to, pattern[0], bytes);
    }
}

static void fill_5(const void *arguments)
{
    const struct {
        char *by_width[4]; /* one is set, for elements of 1, 2, 4 or 8 bytes */
        const char *pattern;
        uint32_t pattern_elements;
        uint64_t first_element, patterns;
    } *fill = arguments;

    for (unsigned i = 0; i < ARRAY_SIZE(fill->by_width); i++) {
        size_t pattern_bytes = (size_t)fill->pattern_elements << i;

        if (fill->by_width[i])
            repeat(fill->by_width[i] + (fill->first_element << i), fill->patterns * pattern_bytes,
                   fill->pattern, pattern_bytes);
    }
}

static void fill_6(const void *arguments)
{
    const struct {
        char *to;
        const char *pattern;
        uint32_t pattern_elements, element_bytes;
        const char *end;
    } *fill = arguments;

    repeat(fill->to, (size_t)(fill->end - fill->to), fill->pattern,
           (size_t)fill->pattern_elements * fill->element_bytes);
}

struct copy_5 {
    const char *from;
    char *to;
    uint64_t from_offset, to_offset, count;
    uint32_t extra;
};

/*
 * If extra is 8, count is in bytes. Otherwise it is in words, and the last word has `extra` bytes.
 */
static void copy_5(const void *arguments)
{
    const struct copy_5 *copy = arguments;

    memmove(copy->to + copy->to_offset, copy->from + copy->from_offset,
            copy->extra == 8 ? copy->count : (copy->count - 1) * 4 + copy->extra);
}

/* The offsets and the count are in units of `extra` bytes. */
static void copy_aligned_5(const void *arguments)
{
    const struct copy_5 *copy = arguments;

    memmove(copy->to + copy->to_offset * copy->extra, copy->from + copy->from_offset * copy->extra,
            copy->count * copy->extra);
}

static void copy_6(const void *arguments)
{
    const struct {
        const char *from;
        char *to;
        uint64_t bytes;
    } *copy = arguments;

    memmove(copy->to, copy->from, copy->bytes);
}

void run_blit(const char *name, const void *arguments)
{
    static const struct {
        int major;
        const char *name;
        void (*run)(const void *arguments);
    } blits[] = {
        { 5, "__amd_rocclr_fillBufferAligned", fill_5 },
        { 5, "__amd_rocclr_copyBuffer", copy_5 },
        { 5, "__amd_rocclr_copyBufferAligned", copy_aligned_5 },
        { 6, "__amd_rocclr_fillBufferAligned", fill_6 },
        { 6, "__amd_rocclr_copyBuffer", copy_6 },
    };
    int version = 0;

    hipRuntimeGetVersion(&version);
    for (size_t i = 0; i < ARRAY_SIZE(blits); i++) {
        if (blits[i].major == MIN(version / HIP_RELEASE(1, 0), 6) &&
            strcmp(blits[i].name, name) == 0) {
            blits[i].run(arguments);
            return;
        }
    }
    if (!setting_is("STANDIN_IGNORE", "kernels"))
        give_up("kernel %s has no twin", name);
    note("skip %s", name);
}
