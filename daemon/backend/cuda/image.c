#include "daemon/backend/cuda/image.h"

#include <ctype.h>
#include <elf.h>
#include <string.h>

#include "base/elf.h"

static const unsigned char fatbin_magic[] = { 0x50, 0xed, 0x55, 0xba };

/* A fatbin is this header and then entries, each a header and a payload of PTX or a cubin. */
struct fatbin_header {
    unsigned char magic[4];
    uint16_t version;
    uint16_t header_bytes;
    uint64_t body_bytes;
};

struct fatbin_entry {
    uint16_t kind;
    uint16_t version;
    uint32_t header_bytes;
    uint64_t payload_bytes;
    uint32_t compressed_bytes; /* 0 where the payload is not compressed */
    uint32_t options_offset;
    uint32_t code_version;
    uint32_t architecture;
    uint32_t name_offset;
    uint32_t name_bytes;
    uint64_t flags;
    uint64_t reserved;
    uint64_t uncompressed_bytes;
};

/* Checks the entry at the start of the body's remaining bytes, and gives its length. */
static int check_entry(const char *start, size_t bytes, size_t *length, struct reason *why)
{
    struct fatbin_entry entry;
    const char *payload;

    if (bytes < sizeof(entry))
        return fail(why, -ENOEXEC, "truncated header");
    memcpy(&entry, start, sizeof(entry));
    if (!range_fits(entry.header_bytes, entry.payload_bytes, bytes))
        return fail(why, -ENOEXEC, "truncated payload");
    *length = entry.header_bytes + entry.payload_bytes;
    if (entry.header_bytes < sizeof(entry) || entry.compressed_bytes > entry.payload_bytes ||
        entry.options_offset > *length || !range_fits(entry.name_offset, entry.name_bytes, *length))
        return fail(why, -ENOEXEC, "damaged header");

    payload = start + entry.header_bytes;
    if (elf_has_magic(payload, entry.payload_bytes))
        return elf_check(payload, entry.payload_bytes, EM_CUDA, why);
    return 0;
}

static int check_fatbin(const char *image, size_t bytes, struct reason *why)
{
    struct fatbin_header header;
    size_t end, length;

    if (bytes < sizeof(header))
        return fail(why, -ENOEXEC, "truncated fatbin: %zu bytes hold no header", bytes);
    memcpy(&header, image, sizeof(header));
    if (!range_fits(header.header_bytes, header.body_bytes, bytes))
        return fail(why, -ENOEXEC, "truncated fatbin: its contents end past its %zu bytes", bytes);
    if (header.header_bytes < sizeof(header) || header.body_bytes == 0)
        return fail(why, -ENOEXEC, "damaged fatbin: it holds nothing");

    end = header.header_bytes + header.body_bytes;
    for (size_t offset = header.header_bytes; offset < end; offset += length)
        if (check_entry(image + offset, end - offset, &length, why) < 0)
            return fail_in(why, -ENOEXEC, "the fatbin's entry at byte %zu", offset);
    return 0;
}

/*
 * The first character is checked because the driver recognises several binary formats that hold
 * pointers, and text must not be mistaken for any of those.
 */
static int check_ptx(const char *text, size_t bytes, struct reason *why)
{
    static const char directive[] = ".version";

    while (bytes > 0 && text[bytes - 1] == '\0')
        bytes--;
    if (bytes == 0 || !(text[0] == '.' || text[0] == '/' || isspace((unsigned char)text[0])) ||
        memchr(text, '\0', bytes) || !memmem(text, bytes, directive, sizeof(directive) - 1))
        return fail(why, -ENOEXEC, "the image is not PTX, a cubin or a fatbin");
    return 0;
}

int cuda_image_check(const void *image, size_t bytes, struct reason *why)
{
    if (elf_has_magic(image, bytes))
        return elf_check(image, bytes, EM_CUDA, why);
    if (bytes >= sizeof(fatbin_magic) && memcmp(image, fatbin_magic, sizeof(fatbin_magic)) == 0)
        return check_fatbin(image, bytes, why);
    return check_ptx(image, bytes, why);
}
