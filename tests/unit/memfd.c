#include "base/memfd.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/test.h"

static struct reason why;

static int sealed_with(int seals, unsigned flags)
{
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);

    if (fd >= 0)
        assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
    return fd;
}

/* Closes fd. */
static void expect_refused(int fd, int seals, const char *words)
{
    uint64_t size;

    assert_true(fd >= 0);
    assert_int_equal(memfd_check(fd, seals, &size, &why), -EBADF);
    assert_contains(why.text, words);
    close(fd);
}

TEST(shared_memory_is_zeroed_and_keeps_its_size)
{
    int fd = memfd_of_size("test", 5000, &why);
    uint64_t size;
    void *memory;

    assert_int_equal(memfd_check(fd, F_SEAL_GROW, &size, &why), 0);
    assert_int_equal(size, 5000);
    assert_int_equal(ftruncate(fd, 1), -1);
    assert_int_equal(memfd_map(fd, size, &memory, &why), 0);
    assert_int_equal(((char *)memory)[size - 1], 0);
    munmap(memory, size);
    close(fd);
}

TEST(a_copy_of_bytes_can_be_read_but_not_changed)
{
    int fd = memfd_of_bytes("test", "abcdef", 6, &why);
    uint64_t size;
    void *data;

    assert_int_equal(memfd_check(fd, F_SEAL_WRITE | F_SEAL_GROW, &size, &why), 0);
    assert_int_equal(memfd_map(fd, size, &data, &why), -EPERM);
    assert_int_equal(memfd_read(fd, size + 1, &data, &why), -EIO);
    assert_int_equal(memfd_read(fd, 4, &data, &why), 0);
    assert_string_equal(data, "abcd");
    free(data);
    close(fd);
}

TEST(a_missing_seal_is_named)
{
    expect_refused(sealed_with(F_SEAL_GROW | F_SEAL_WRITE, 0), 0, "F_SEAL_SHRINK");
    expect_refused(sealed_with(F_SEAL_SHRINK, 0), F_SEAL_GROW, "F_SEAL_GROW");
    expect_refused(sealed_with(F_SEAL_SHRINK, 0), F_SEAL_WRITE, "F_SEAL_WRITE");
}

TEST(other_descriptors_are_refused)
{
    FILE *file = tmpfile();
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    expect_refused(ends[0], 0, "not a memfd");
    close(ends[1]);
    if (!file)
        fail_msg("cannot make a temporary file");
    expect_refused(dup(fileno(file)), 0, "memfd");
    fclose(file);
}

TEST(huge_pages_are_refused)
{
    int fd = sealed_with(F_SEAL_SHRINK, MFD_HUGETLB);

    if (fd < 0)
        skip();
    expect_refused(fd, 0, "huge pages");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_memory_is_zeroed_and_keeps_its_size),
        cmocka_unit_test(a_copy_of_bytes_can_be_read_but_not_changed),
        cmocka_unit_test(a_missing_seal_is_named),
        cmocka_unit_test(other_descriptors_are_refused),
        cmocka_unit_test(huge_pages_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
