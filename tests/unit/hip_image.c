/* Code objects, offload bundles and their metadata: whole, cut short, and damaged at random. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "daemon/backend/hip/image.h"
#include "daemon/kernels/embed.h"
#include "tests/test.h"

#define MI210 "gfx90a:sramecc+:xnack-"

struct blob {
    char data[128 << 10];
    size_t bytes;
};

static struct reason why;
static struct blob blob;

EMBED_MODULE(gfx90a, "builtin.gfx90a.co");
EMBED_MODULE(gfx1100, "builtin.gfx1100.co");
EMBED_MODULE(gfx11_generic, "builtin.gfx11-generic.co");
EMBED_MODULE(joined, "joined.co");

static void append(const void *data, size_t bytes)
{
    assert_true(range_fits(blob.bytes, bytes, sizeof(blob.data)));
    memcpy(blob.data + blob.bytes, data, bytes);
    blob.bytes += bytes;
}

static void make_code_object(const struct embedded_file *file)
{
    blob.bytes = 0;
    append(file->data, file->bytes);
}

/* Its code objects are not aligned. */
static void make_bundle(void)
{
    const struct {
        const char *id;
        const struct embedded_file *code;
    } entries[] = {
        { "host-x86_64-unknown-linux-gnu", &(struct embedded_file){ "", 0 } },
        { "hipv4-amdgcn-amd-amdhsa--gfx1100", &gfx1100 },
        { "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", &gfx90a },
    };
    uint64_t offset = 301;

    memset(&blob, 0, sizeof(blob));
    append("__CLANG_OFFLOAD_BUNDLE__", 24);
    append(&(uint64_t){ ARRAY_SIZE(entries) }, sizeof(uint64_t));
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
        const struct embedded_file *code = entries[i].code;

        append((uint64_t[]){ offset, code->bytes, strlen(entries[i].id) }, 3 * sizeof(uint64_t));
        append(entries[i].id, strlen(entries[i].id));
        memcpy(blob.data + offset, code->data, code->bytes);
        offset += code->bytes;
    }
    blob.bytes = offset;
}

/* From a copy of just that size, so that the sanitizer sees any read past its end. */
static int read_blob(size_t bytes, const char *target, struct hip_image *image)
{
    const struct hip_traits traits = hip_traits_of(HIP_RELEASE(5, 2));
    char *copy = malloc(MAX(bytes, 1));
    int r;

    if (!copy)
        fail_msg("out of memory");
    memcpy(copy, blob.data, bytes);
    r = hip_image_read(copy, bytes, target, &traits, image, &why);
    free(copy);
    return r;
}

static void assert_refused(const char *target, const char *cause)
{
    struct hip_image image;

    assert_int_equal(read_blob(blob.bytes, target, &image), -ENOEXEC);
    assert_contains(why.text, cause);
}

static void assert_has_saxpy(const char *target, const struct embedded_file *file)
{
    static const struct parameter expected[] = {
        { 0, 8, PARAMETER_POINTER },
        { 8, 8, PARAMETER_POINTER },
        { 16, 4, PARAMETER_VALUE },
        { 20, 4, PARAMETER_VALUE },
    };
    struct hip_image image;
    unsigned found = 0;

    assert_int_equal(read_blob(blob.bytes, target, &image), 0);
    assert_int_equal(image.bytes, file->bytes);
    assert_memory_equal(image.code, file->data, image.bytes);
    for (size_t i = 0; i < image.metadata.kernel_count; i++) {
        const struct kernel *kernel = &image.metadata.kernels[i];

        if (strcmp(kernel->name, "saxpy") != 0)
            continue;
        found++;
        assert_int_equal(kernel->parameter_count, ARRAY_SIZE(expected));
        assert_memory_equal(kernel->parameters, expected, sizeof(expected));
        assert_int_equal(kernel->argument_bytes, 24);
        assert_int_equal(kernel->max_threads, 1024);
    }
    assert_int_equal(found, 1);
    hip_image_clear(&image);
}

/* Returns the target of the built-in code that a release gets for a chip, or "none". */
static const char *builtin_target(const char *chip, int release)
{
    const struct hip_traits traits = hip_traits_of(release);
    static char target[96];
    struct hip_image image;

    if (hip_image_read(builtin_hipfb.data, builtin_hipfb.bytes, chip, &traits, &image, &why) < 0)
        return "none";
    snprintf(target, sizeof(target), "%s", strstr(image.metadata.target, "gfx"));
    hip_image_clear(&image);
    return target;
}

TEST(there_are_built_in_kernels_for_each_target)
{
    static const char *const exact[] = { "gfx906",  "gfx908",  "gfx90a",  "gfx942",
                                         "gfx1030", "gfx1100", "gfx1101", "gfx1201" };
    static const char *const generic[] = { "gfx900",  "gfx1012", "gfx1031", "gfx1032", "gfx1102",
                                           "gfx1103", "gfx1150", "gfx1151", "gfx1153", "gfx1200" };

    for (size_t i = 0; i < ARRAY_SIZE(exact); i++) {
        assert_string_equal(builtin_target(exact[i], HIP_RELEASE(5, 2)), exact[i]);
        assert_string_equal(builtin_target(exact[i], HIP_RELEASE(7, 2)), exact[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(generic); i++) {
        assert_contains(builtin_target(generic[i], HIP_RELEASE(6, 4)), "-generic");
        assert_string_equal(builtin_target(generic[i], HIP_RELEASE(6, 3)), "none");
    }
    assert_string_equal(builtin_target("gfx1170", HIP_RELEASE(7, 2)), "none");
}

TEST(a_code_object_for_another_chip_or_release_is_refused)
{
    const struct hip_traits traits = hip_traits_of(HIP_RELEASE(6, 3));
    struct hip_image image;

    make_code_object(&gfx90a);
    assert_has_saxpy(MI210, &gfx90a);
    assert_refused("gfx942", "and the code object is for gfx90a");
    assert_int_equal(
        hip_image_read(gfx11_generic.data, gfx11_generic.bytes, "gfx1151", &traits, &image, &why),
        -ENOEXEC);
    assert_contains(why.text, "needs HIP 6.4: compile it for gfx1151");
}

TEST(a_code_object_has_the_kernels_of_all_its_object_files)
{
    struct hip_image image;
    unsigned found = 0;

    make_code_object(&joined);
    assert_has_saxpy(MI210, &joined);
    assert_int_equal(read_blob(blob.bytes, MI210, &image), 0);
    for (size_t i = 0; i < image.metadata.kernel_count; i++)
        found += strcmp(image.metadata.kernels[i].name, "copy_bytes") == 0;
    assert_int_equal(found, 1);
    hip_image_clear(&image);
}

TEST(a_bundle_gives_the_devices_code)
{
    make_bundle();
    assert_has_saxpy(MI210, &gfx90a);
    assert_has_saxpy("gfx1100", &gfx1100);
    assert_refused("gfx90a:xnack+", "has code for gfx1100 gfx90a:xnack-");
}

TEST(targets_fit_by_processor_and_features)
{
    assert_true(hip_target_fits("amdgcn-amd-amdhsa--gfx90a", MI210));
    assert_true(hip_target_fits("gfx90a:sramecc+:xnack-", MI210));
    assert_false(hip_target_fits("gfx90a:xnack+", MI210));
    assert_false(hip_target_fits("gfx90a:sramecc-:xnack-", MI210));
    assert_false(hip_target_fits("gfx110", "gfx1100"));
    assert_false(hip_target_fits("gfx1100", "gfx1101"));
    assert_true(hip_target_fits("hipv4-amdgcn-amd-amdhsa--gfx11-generic", "gfx1101"));
    assert_true(hip_target_fits("gfx9-generic", "gfx906:xnack-"));
    assert_false(hip_target_fits("gfx9-generic", MI210));
    assert_false(hip_target_fits("", MI210));
}

TEST(other_formats_are_refused_by_name)
{
    make_code_object(&gfx90a);
    blob.data[EI_ABIVERSION] = 3;
    assert_refused(MI210, "version 5: compile it with -mcode-object-version=4");
    blob.data[EI_ABIVERSION] = 1;
    assert_refused(MI210, "version 3");
    blob.data[offsetof(Elf64_Ehdr, e_type)] = ET_REL;
    assert_refused(MI210, "not a linked code object");
    memcpy(blob.data, "CCOB", 4);
    assert_refused(MI210, "--no-offload-compress");
    memcpy(blob.data, "// a", 4);
    assert_refused(MI210, "neither a code object nor an offload bundle");
}

TEST(every_truncation_is_refused)
{
    struct hip_image image;

    make_code_object(&gfx90a);
    for (size_t bytes = 0; bytes < blob.bytes; bytes++)
        assert_int_equal(read_blob(bytes, MI210, &image), -ENOEXEC);
    make_bundle();
    for (size_t bytes = 0; bytes < blob.bytes; bytes += bytes < 400 ? 1 : 37)
        assert_int_equal(read_blob(bytes, "gfx1100", &image), -ENOEXEC);
}

static void assert_sound(const struct hip_metadata *metadata)
{
    for (size_t i = 0; i < metadata->kernel_count; i++) {
        const struct kernel *kernel = &metadata->kernels[i];
        uint64_t end = 0;

        assert_true(kernel->name[0] && kernel->max_threads > 0);
        for (uint32_t p = 0; p < kernel->parameter_count; p++) {
            assert_true(kernel->parameters[p].offset >= end);
            assert_int_not_equal(kernel->parameters[p].kind, PARAMETER_UNKNOWN);
            end = (uint64_t)kernel->parameters[p].offset + kernel->parameters[p].size;
        }
        assert_int_equal(end, kernel->argument_bytes);
    }
}

TEST(random_damage_is_refused_or_harmless)
{
    unsigned refused = 0, rounds = 6000;

    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t seed = round;
        struct hip_image image;
        int r;

        if (round % 4 == 0)
            make_bundle();
        else
            make_code_object(&gfx90a);
        for (uint64_t hits = 1 + random_below(&seed, 4); hits > 0; hits--) {
            size_t reach = random_below(&seed, 3) ? blob.bytes : 600; /* the tables at the front */

            blob.data[random_below(&seed, reach)] = (char)random_below(&seed, 256);
        }
        r = read_blob(blob.bytes, MI210, &image);
        assert_true(r == 0 || r == -ENOEXEC);
        refused += r < 0;
        assert_sound(&image.metadata);
        hip_image_clear(&image);
    }
    assert_in_range(refused, rounds / 10, rounds - rounds / 10);
}

static void append_text(const char *text)
{
    append(&(uint8_t){ (uint8_t)(0xa0 | strlen(text)) }, 1);
    append(text, strlen(text));
}

static void append_number(const char *key, uint8_t value)
{
    append_text(key);
    append((uint8_t[]){ 0xcc, value }, 2);
}

/* Reads the metadata of one kernel, with 16 bytes of arguments and this one parameter. */
static int read_parameter(const char *kind, uint8_t offset, uint8_t size)
{
    struct hip_metadata metadata = { 0 };
    int r;

    blob.bytes = 0;
    append("\x82", 1);
    append_text("amdhsa.target");
    append_text("gfx90a");
    append_text("amdhsa.kernels");
    append("\x91\x84", 2);
    append_text(".args");
    append("\x91\x83", 2);
    append_number(".offset", offset);
    append_number(".size", size);
    append_text(".value_kind");
    append_text(kind);
    append_number(".kernarg_segment_size", 16);
    append_number(".max_flat_workgroup_size", 64);
    append_text(".name");
    append_text("k");
    r = hip_metadata_read(blob.data, blob.bytes, &metadata, &why);
    if (r == 0)
        r = (int)metadata.kernels[0].argument_bytes;
    hip_metadata_clear(&metadata);
    return r;
}

TEST(parameters_must_be_ones_that_a_job_can_give)
{
    assert_int_equal(read_parameter("by_value", 12, 4), 16);
    assert_int_equal(read_parameter("hidden_block_count_x", 12, 4), 0);
    assert_int_equal(read_parameter("by_value", 13, 4), -ENOEXEC);
    assert_contains(why.text, "misplaces a parameter");
    assert_int_equal(read_parameter("global_buffer", 0, 4), -ENOEXEC);
    assert_int_equal(read_parameter("image", 0, 8), -ENOEXEC);
    assert_contains(why.text, "kernel \"k\": parameter 0 is neither a pointer nor a value");
}

/* Reads metadata that has no kernels, and a third key with this value. */
static int read_with_key(const char *key, const char *value, size_t bytes)
{
    struct hip_metadata metadata = { 0 };
    int r;

    blob.bytes = 0;
    append("\x83", 1);
    append_text(key);
    append(value, bytes);
    append_text("amdhsa.target");
    append_text("gfx90a");
    append_text("amdhsa.kernels");
    append("\x90", 1);
    r = hip_metadata_read(blob.data, blob.bytes, &metadata, &why);
    hip_metadata_clear(&metadata);
    return r;
}

TEST(unknown_keys_of_every_type_are_ignored)
{
    /* nil, true, -1, a float, an int16, binary, two extensions, long text, a map of an array */
    static const char values[] = "\xdc\0\x0a"
                                 "\xc0\xc3\xff\xca....\xd1..\xc4\2..\xd5t..\xc7\1t.\xda\0\1."
                                 "\xde\0\1\1\x92\1\2";

    assert_int_equal(read_with_key("other", values, sizeof(values) - 1), 0);
    assert_int_equal(read_with_key("other", "\xce\xdd\xff\xff\xff", 5), 0);
}

TEST(false_counts_deep_nesting_and_repeated_keys_are_refused)
{
    char nested[1000];

    assert_int_equal(read_with_key("other", "\xdd\xff\xff\xff\xff", 5), -ENOEXEC);
    assert_int_equal(read_with_key("other", "\xdf\xff\xff\xff\xff", 5), -ENOEXEC);
    assert_int_equal(read_with_key("amdhsa.kernels", "\x90", 1), -ENOEXEC);
    memset(nested, 0x91, sizeof(nested));
    nested[sizeof(nested) - 1] = 0;
    assert_int_equal(read_with_key("other", nested, sizeof(nested)), -ENOEXEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_are_built_in_kernels_for_each_target),
        cmocka_unit_test(a_code_object_for_another_chip_or_release_is_refused),
        cmocka_unit_test(a_code_object_has_the_kernels_of_all_its_object_files),
        cmocka_unit_test(a_bundle_gives_the_devices_code),
        cmocka_unit_test(targets_fit_by_processor_and_features),
        cmocka_unit_test(other_formats_are_refused_by_name),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(random_damage_is_refused_or_harmless),
        cmocka_unit_test(parameters_must_be_ones_that_a_job_can_give),
        cmocka_unit_test(unknown_keys_of_every_type_are_ignored),
        cmocka_unit_test(false_counts_deep_nesting_and_repeated_keys_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
