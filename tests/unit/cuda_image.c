/* What may reach the CUDA driver as a module, and the ELF checks that every back end shares. */
#include <elf.h>
#include <stdlib.h>

#include "base/elf.h"
#include "daemon/backend/cuda/image.h"
#include "daemon/kernels/embed.h"
#include "tests/test.h"

struct cubin {
    Elf64_Ehdr header;
    char names[8];
    char code[16];
    Elf64_Shdr sections[4];
    Elf64_Phdr segment;
};

struct fatbin {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
    uint32_t entry_kind, entry_header_bytes;
    uint64_t payload_bytes;
    uint32_t compressed_bytes;
    char rest_of_entry_header[44];
    struct cubin payload;
};

static struct cubin good_cubin(void)
{
    return (struct cubin){
        .header = {
            .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB },
            .e_machine = EM_CUDA,
            .e_phoff = offsetof(struct cubin, segment),
            .e_phentsize = sizeof(Elf64_Phdr),
            .e_phnum = 1,
            .e_shoff = offsetof(struct cubin, sections),
            .e_shentsize = sizeof(Elf64_Shdr),
            .e_shnum = 4,
            .e_shstrndx = 1,
        },
        .sections = {
            [1] = { .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct cubin, names), .sh_size = 8 },
            [2] = { .sh_type = SHT_PROGBITS, .sh_offset = offsetof(struct cubin, code), .sh_size = 16 },
            [3] = { .sh_type = SHT_NOBITS, .sh_size = GIB },
        },
        .segment = { .p_offset = offsetof(struct cubin, code), .p_filesz = 16, .p_memsz = GIB },
    };
}

static struct fatbin good_fatbin(void)
{
    return (struct fatbin){
        .magic = 0xba55ed50,
        .version = 1,
        .header_bytes = 16,
        .body_bytes = sizeof(struct fatbin) - 16,
        .entry_kind = 2,
        .entry_header_bytes = 64,
        .payload_bytes = sizeof(struct cubin),
        .payload = good_cubin(),
    };
}

/* On an unaligned copy with nothing after it, so that sanitizers see any stray read. */
static int check(const void *image, size_t bytes, struct reason *why)
{
    char *copy = malloc(bytes + 1);
    int r;

    if (!copy)
        fail_msg("out of memory");
    memcpy(copy + 1, image, bytes);
    r = cuda_image_check(copy + 1, bytes, why);
    free(copy);
    return r;
}

static void assert_refused(const void *image, size_t bytes, const char *cause)
{
    struct reason why;

    assert_int_equal(check(image, bytes, &why), -ENOEXEC);
    assert_contains(why.text, cause);
}

static void assert_only_whole_passes(const void *image, size_t bytes)
{
    struct reason why;

    if (check(image, bytes, &why) < 0)
        fail_msg("%s", why.text);
    for (size_t cut = 4; cut < bytes; cut += 1 + bytes / 4096)
        assert_refused(image, cut, "truncated");
}

#define assert_damage_refused(type, member, value, cause)                                          \
    do {                                                                                           \
        struct type damaged = good_##type();                                                       \
        damaged.member = value;                                                                    \
        assert_refused(&damaged, sizeof(damaged), cause);                                          \
    } while (0)

TEST(a_cubin_must_be_whole)
{
    struct cubin cubin = good_cubin();

    assert_only_whole_passes(&cubin, sizeof(cubin));
}

TEST(a_cubin_may_not_point_outside_itself)
{
    assert_damage_refused(cubin, header.e_phoff, UINT64_MAX - 8, "program table");
    assert_damage_refused(cubin, header.e_shnum, 60000, "section table");
    assert_damage_refused(cubin, header.e_shentsize, 8, "entries of 8 bytes");
    assert_damage_refused(cubin, header.e_shstrndx, 4, "names");
    assert_damage_refused(cubin, segment.p_filesz, UINT64_MAX, "segment 0");
    assert_damage_refused(cubin, sections[2].sh_size, UINT64_MAX, "section 2");
    assert_damage_refused(cubin, sections[2].sh_name, 8, "section 2 has no name");
    assert_damage_refused(cubin, sections[3].sh_type, SHT_PROGBITS, "section 3");
}

TEST(a_large_section_count_is_read_from_the_first_section)
{
    struct cubin cubin = good_cubin();
    struct reason why;

    cubin.header.e_shnum = 0;
    cubin.sections[0].sh_size = 4;
    assert_int_equal(check(&cubin, sizeof(cubin), &why), 0);
    cubin.sections[0].sh_size = UINT64_C(1) << 58; /* times 64, it wraps to 0 */
    assert_refused(&cubin, sizeof(cubin), "section table");
}

EMBED_MODULE(amd_code_object, "builtin.gfx90a.co");

TEST(another_machines_elf_is_refused)
{
    const struct embedded_file *amd = &amd_code_object;
    struct reason why;

    assert_int_equal(elf_check(amd->data, amd->bytes, EM_AMDGPU, &why), 0);
    assert_refused(amd->data, amd->bytes, "another kind of device");
    assert_damage_refused(cubin, header.e_ident[EI_CLASS], ELFCLASS32, "64-bit");
    assert_damage_refused(cubin, header.e_ident[EI_DATA], ELFDATA2MSB, "little-endian");
}

TEST(a_fatbin_and_its_entries_must_be_whole)
{
    struct fatbin fatbin = good_fatbin();

    assert_only_whole_passes(&fatbin, sizeof(fatbin));
    assert_damage_refused(fatbin, body_bytes, UINT64_MAX, "truncated fatbin");
    assert_damage_refused(fatbin, body_bytes, 0, "holds nothing");
    assert_damage_refused(fatbin, body_bytes, 63, "truncated header");
    assert_damage_refused(fatbin, entry_header_bytes, 0, "damaged header");
    assert_damage_refused(fatbin, payload_bytes, UINT64_MAX, "truncated payload");
    assert_damage_refused(fatbin, compressed_bytes, 1 << 20, "damaged header");
    assert_damage_refused(fatbin, payload.sections[2].sh_size, MIB, "section 2");
}

TEST(ptx_must_be_text)
{
    static const char fatbin_wrapper[] = "\xb1\x43\x62\x46.version", cut_short[] = "//\0.version";
    struct reason why;

    assert_int_equal(check(builtin_ptx.data, builtin_ptx.bytes, &why), 0);
    assert_int_equal(check(builtin_ptx.data, builtin_ptx.bytes + 1, &why), 0);
    assert_refused("", 0, "not PTX");
    assert_refused("// a comment", 12, "not PTX");
    assert_refused(fatbin_wrapper, sizeof(fatbin_wrapper), "not PTX");
    assert_refused(cut_short, sizeof(cut_short), "not PTX");
}

#ifdef HAVE_NVIDIA_TOOLS
EMBED_MODULE(real_cubin, "testing.cubin");
EMBED_MODULE(real_fatbin, "testing.fatbin");
#endif

TEST(what_nvidias_tools_make_passes)
{
#ifdef HAVE_NVIDIA_TOOLS
    assert_only_whole_passes(real_cubin.data, real_cubin.bytes);
    assert_only_whole_passes(real_fatbin.data, real_fatbin.bytes);
#else
    print_message("ptxas and fatbinary are not installed\n");
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cubin_must_be_whole),
        cmocka_unit_test(a_cubin_may_not_point_outside_itself),
        cmocka_unit_test(a_large_section_count_is_read_from_the_first_section),
        cmocka_unit_test(another_machines_elf_is_refused),
        cmocka_unit_test(a_fatbin_and_its_entries_must_be_whole),
        cmocka_unit_test(ptx_must_be_text),
        cmocka_unit_test(what_nvidias_tools_make_passes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
