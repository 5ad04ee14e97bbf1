/* Checks that every segment and section of an accepted ELF image lies inside the image. */
#include <elf.h>

#include "base/elf.h"
#include "tests/fuzz/fuzz.h"

static void require_inside(uint64_t offset, uint64_t bytes, size_t size)
{
    require(bytes == 0 || range_fits(offset, bytes, size), "%ju bytes at %ju lie outside",
            (uintmax_t)bytes, (uintmax_t)offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reason why = { "" };
    Elf64_Ehdr header = { 0 };

    memcpy(&header, data, MIN(size, sizeof(header)));
    if (!accepted(elf_check(data, size, header.e_machine, &why), &why))
        return 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;

        memcpy(&segment, data + header.e_phoff + i * header.e_phentsize, sizeof(segment));
        require_inside(segment.p_offset, segment.p_filesz, size);
    }
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;

        memcpy(&section, data + header.e_shoff + i * header.e_shentsize, sizeof(section));
        if (section.sh_type == SHT_PROGBITS)
            require_inside(section.sh_offset, section.sh_size, size);
    }
    return 0;
}
