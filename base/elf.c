#include "base/elf.h"

#include <elf.h>
#include <string.h>

/* NVIDIA's sections for shared, local and reserved memory take no room in the file, like .bss. */
static bool is_cuda_bss(uint32_t type)
{
    return type == SHT_LOPROC + 0x7 || type == SHT_LOPROC + 0x9 || type == SHT_LOPROC + 0xa ||
           type == SHT_LOPROC + 0x15;
}

static bool has_file_bytes(const Elf64_Ehdr *header, const Elf64_Shdr *section)
{
    if (header->e_machine == EM_CUDA && is_cuda_bss(section->sh_type))
        return false;
    return section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS;
}

static int check_table(const char *name, uint64_t offset, uint64_t count, size_t entry_bytes,
                       size_t proper_entry_bytes, size_t bytes, struct reason *why)
{
    if (count == 0)
        return 0;
    if (entry_bytes != proper_entry_bytes)
        return fail(why, -ENOEXEC, "damaged ELF image: %s entries of %zu bytes", name, entry_bytes);
    if (count > bytes / entry_bytes || !range_fits(offset, count * entry_bytes, bytes))
        return fail(why, -ENOEXEC, "truncated ELF image: its %s table ends past its %zu bytes",
                    name, bytes);
    return 0;
}

static int check_segments(const char *image, size_t bytes, const Elf64_Ehdr *header,
                          struct reason *why)
{
    int r = check_table("program", header->e_phoff, header->e_phnum, header->e_phentsize,
                        sizeof(Elf64_Phdr), bytes, why);

    for (unsigned i = 0; r == 0 && i < header->e_phnum; i++) {
        Elf64_Phdr segment;

        memcpy(&segment, image + header->e_phoff + i * sizeof(segment), sizeof(segment));
        if (segment.p_filesz > 0 && !range_fits(segment.p_offset, segment.p_filesz, bytes))
            r = fail(why, -ENOEXEC, "truncated ELF image: segment %u ends past its %zu bytes", i,
                     bytes);
    }
    return r;
}

static Elf64_Shdr section_at(const char *image, const Elf64_Ehdr *header, size_t index)
{
    Elf64_Shdr section;

    memcpy(&section, image + header->e_shoff + index * sizeof(section), sizeof(section));
    return section;
}

static int check_section_table(size_t bytes, const Elf64_Ehdr *header, uint64_t count,
                               struct reason *why)
{
    return check_table("section", header->e_shoff, count, header->e_shentsize, sizeof(Elf64_Shdr),
                       bytes, why);
}

static int check_sections(const char *image, size_t bytes, const Elf64_Ehdr *header,
                          struct reason *why)
{
    uint64_t count = header->e_shnum, names = header->e_shstrndx, name_bytes = UINT64_MAX;
    Elf64_Shdr first;

    if (header->e_shoff == 0 && count == 0)
        return 0;
    if (check_section_table(bytes, header, 1, why) < 0)
        return -ENOEXEC;

    /* ELF stores values that are too large for the file header in the first section header. */
    first = section_at(image, header, 0);
    if (count == 0)
        count = first.sh_size;
    if (names == SHN_XINDEX)
        names = first.sh_link;
    if (check_section_table(bytes, header, count, why) < 0)
        return -ENOEXEC;
    if (names >= count)
        return fail(why, -ENOEXEC, "damaged ELF image: its section names are in no section");
    if (names != SHN_UNDEF)
        name_bytes = section_at(image, header, names).sh_size;

    for (size_t i = 0; i < count; i++) {
        Elf64_Shdr section = section_at(image, header, i);

        if (has_file_bytes(header, &section) &&
            !range_fits(section.sh_offset, section.sh_size, bytes))
            return fail(why, -ENOEXEC, "truncated ELF image: section %zu ends past its %zu bytes",
                        i, bytes);
        if (section.sh_name >= name_bytes)
            return fail(why, -ENOEXEC, "damaged ELF image: section %zu has no name", i);
    }
    return 0;
}

bool elf_has_magic(const void *image, size_t bytes)
{
    return bytes >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0;
}

int elf_check(const void *image, size_t bytes, unsigned machine, struct reason *why)
{
    Elf64_Ehdr header;
    int r;

    if (!elf_has_magic(image, bytes))
        return fail(why, -ENOEXEC, "not an ELF image");
    if (bytes < sizeof(header))
        return fail(why, -ENOEXEC, "truncated ELF image: %zu bytes hold no header", bytes);
    memcpy(&header, image, sizeof(header));
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return fail(why, -ENOEXEC, "not a 64-bit little-endian ELF image");
    if (header.e_machine != machine)
        return fail(why, -ENOEXEC,
                    "the ELF image is for another kind of device (machine %u, not %u)",
                    header.e_machine, machine);
    r = check_segments(image, bytes, &header, why);
    return r < 0 ? r : check_sections(image, bytes, &header, why);
}
