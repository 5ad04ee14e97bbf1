#include "daemon/backend/hip/image.h"

#include <elf.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "base/text.h"

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_BUNDLE_MAGIC "CCOB"
#define NOTE_OWNER "AMDGPU"

enum {
    OSABI_AMDGPU_HSA = 64,
    NOTE_METADATA = 32,
    OLDEST_VERSION = 4, /* the first whose metadata names its target */
    TARGET_MAX = 128,
};

struct bytes {
    const char *start;
    size_t size;
};

static bool starts_with(struct bytes bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.start, magic, strlen(magic)) == 0;
}

/* Takes size bytes off the front, and copies them to `to` unless that is NULL. */
static bool take(struct bytes *bytes, void *to, uint64_t size)
{
    if (size > bytes->size)
        return false;
    if (to)
        memcpy(to, bytes->start, size);
    bytes->start += size;
    bytes->size -= size;
    return true;
}

static const char *without_triple(const char *target)
{
    const char *processor = strstr(target, "gfx");

    return processor ? processor : target;
}

static bool processor_fits(const char *code, const char *device)
{
    static const char *const generics[][2] = {
        { "gfx9-generic", "gfx90[02469c]" }, { "gfx9-4-generic", "gfx9[45]?" },
        { "gfx10-1-generic", "gfx101?" },    { "gfx10-3-generic", "gfx103?" },
        { "gfx11-generic", "gfx11[05]?" },   { "gfx12-generic", "gfx120?" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(generics); i++)
        if (strcmp(code, generics[i][0]) == 0)
            return fnmatch(generics[i][1], device, 0) == 0;
    return strcmp(code, device) == 0;
}

bool hip_target_fits(const char *code, const char *device)
{
    char wanted[TARGET_MAX], processor[TARGET_MAX], *rest = wanted;

    snprintf(wanted, sizeof(wanted), "%s", without_triple(code));
    snprintf(processor, sizeof(processor), "%.*s", (int)strcspn(device, ":"), device);
    if (!processor_fits(strsep(&rest, ":"), processor))
        return false;
    /* Code that does not name a feature runs whether the feature is on or off. */
    for (const char *feature; (feature = strsep(&rest, ":"));)
        if (!strstr(device, feature))
            return false;
    return true;
}

static bool is_generic(const char *target)
{
    return strstr(target, "-generic");
}

/* Reads the next entry of a bundle's table. */
static bool take_entry(struct bytes *table, struct bytes bundle, struct bytes *code,
                       char id[TARGET_MAX])
{
    struct {
        uint64_t offset, size, id_length;
    } entry;

    if (!take(table, &entry, sizeof(entry)) || entry.id_length >= TARGET_MAX ||
        !take(table, id, entry.id_length) || !range_fits(entry.offset, entry.size, bundle.size))
        return false;
    id[entry.id_length] = '\0';
    *code = (struct bytes){ bundle.start + entry.offset, entry.size };
    return true;
}

/* Narrows *image to the bundle's entry for the target, or failing that to a generic entry. */
static int unbundle(struct bytes *image, const char *target, const struct hip_traits *traits,
                    struct reason *why)
{
    struct bytes table = *image, chosen = { 0 }, code;
    char id[TARGET_MAX], others[sizeof(why->text)] = "";
    uint64_t count;

    if (!take(&table, NULL, strlen(BUNDLE_MAGIC)) || !take(&table, &count, sizeof(count)))
        return fail(why, -ENOEXEC, "truncated offload bundle: it has no table");
    for (uint64_t i = 0; i < count; i++) {
        size_t listed = strlen(others);

        if (!take_entry(&table, *image, &code, id))
            return fail(why, -ENOEXEC,
                        "truncated or damaged offload bundle: entry %zu ends past its %zu bytes",
                        (size_t)i, image->size);
        if (!strstr(id, "-amdgcn-"))
            continue;
        if (!hip_target_fits(id, target) || (is_generic(id) && !traits->loads_generic_code))
            snprintf(others + listed, sizeof(others) - listed, " %.40s", without_triple(id));
        else if (!chosen.start || !is_generic(id))
            chosen = code;
    }
    if (!chosen.start)
        return fail(why, -ENOEXEC, "the device is %s, and the offload bundle has code for%s",
                    target, others[0] ? text_make_plain(others) : " no AMD GPU");
    *image = chosen;
    return 0;
}

static int check_header(const Elf64_Ehdr *header, unsigned newest_version, struct reason *why)
{
    unsigned version = header->e_ident[EI_ABIVERSION] + 2U;

    if (header->e_ident[EI_OSABI] != OSABI_AMDGPU_HSA || header->e_type != ET_DYN ||
        header->e_shnum == 0)
        return fail(why, -ENOEXEC, "not a linked code object for amdgcn-amd-amdhsa");
    if (version < OLDEST_VERSION || version > newest_version)
        return fail(why, -ENOEXEC,
                    "this HIP cannot be given a code object of version %u: compile it with "
                    "-mcode-object-version=%u",
                    version, newest_version);
    return 0;
}

static int read_notes(struct bytes notes, struct hip_metadata *metadata, struct reason *why)
{
    Elf64_Nhdr note;
    int r = 0;

    while (r == 0 && take(&notes, &note, sizeof(note))) {
        bool wanted = note.n_type == NOTE_METADATA && starts_with(notes, NOTE_OWNER);

        if (!take(&notes, NULL, round_up(note.n_namesz, 4)) || note.n_descsz > notes.size)
            return fail(why, -ENOEXEC, "damaged code object: a note ends past its segment");
        if (wanted)
            r = hip_metadata_read(notes.start, note.n_descsz, metadata, why);
        take(&notes, NULL, MIN(round_up(note.n_descsz, 4), notes.size));
    }
    return r;
}

/*
 * The image must have passed elf_check(). It has a note for each object file that was linked into
 * it.
 */
static int read_metadata(const char *code, const Elf64_Ehdr *header, struct hip_metadata *metadata,
                         struct reason *why)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < header->e_phnum; i++) {
        Elf64_Phdr segment;

        memcpy(&segment, code + header->e_phoff + i * sizeof(segment), sizeof(segment));
        if (segment.p_type == PT_NOTE && segment.p_filesz > 0)
            r = read_notes((struct bytes){ code + segment.p_offset, segment.p_filesz }, metadata,
                           why);
    }
    if (r == 0 && !*metadata->target)
        return fail(why, -ENOEXEC, "damaged code object: it has no metadata");
    return r;
}

static int read_code_object(struct bytes code, unsigned newest_version,
                            struct hip_metadata *metadata, struct reason *why)
{
    Elf64_Ehdr header;
    int r;

    if (!elf_has_magic(code.start, code.size))
        return fail(why, -ENOEXEC, "the module is neither a code object nor an offload bundle");
    r = elf_check(code.start, code.size, EM_AMDGPU, why);
    if (r < 0)
        return r;
    memcpy(&header, code.start, sizeof(header));
    r = check_header(&header, newest_version, why);
    return r < 0 ? r : read_metadata(code.start, &header, metadata, why);
}

static int keep_copy(struct bytes code, struct hip_image *image, struct reason *why)
{
    image->code = malloc(code.size);
    if (!image->code)
        return fail_no_memory(why);
    memcpy(image->code, code.start, code.size);
    image->bytes = code.size;
    return 0;
}

int hip_image_read(const void *data, size_t bytes, const char *target,
                   const struct hip_traits *traits, struct hip_image *image, struct reason *why)
{
    struct bytes code = { data, bytes };
    int r = 0;

    *image = (struct hip_image){ 0 };
    if (starts_with(code, COMPRESSED_BUNDLE_MAGIC))
        return fail(why, -ENOEXEC,
                    "a compressed offload bundle cannot be checked: use --no-offload-compress");
    if (starts_with(code, BUNDLE_MAGIC))
        r = unbundle(&code, target, traits, why);
    if (r == 0)
        r = read_code_object(code, traits->newest_code_object, &image->metadata, why);
    if (r == 0 && !hip_target_fits(image->metadata.target, target))
        r = fail(why, -ENOEXEC, "the device is %s, and the code object is for %s", target,
                 without_triple(image->metadata.target));
    if (r == 0 && is_generic(image->metadata.target) && !traits->loads_generic_code)
        r = fail(why, -ENOEXEC, "code for %s needs HIP 6.4: compile it for %s",
                 without_triple(image->metadata.target), target);
    if (r == 0)
        r = keep_copy(code, image, why);
    if (r < 0)
        hip_image_clear(image);
    return r;
}

void hip_image_clear(struct hip_image *image)
{
    hip_metadata_clear(&image->metadata);
    free(image->code);
    *image = (struct hip_image){ 0 };
}
