#include "base/output_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/test.h"

static char folder[] = "/tmp/gpuarb-output-XXXXXX";
static struct reason why;

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int leave_folder(void **state)
{
    (void)state;
    unlink("result");
    unlink("link");
    return rmdir(folder);
}

static void write_whole(const char *path, const char *text)
{
    struct output_file file;

    assert_int_equal(output_file_open(&file, path, &why), 0);
    fputs(text, file.stream);
    assert_int_equal(output_file_commit(&file, &why), 0);
}

static void expect_result(const char *text)
{
    char held[16] = "";
    FILE *file = fopen("result", "re");

    if (!file)
        fail_msg("there is no result");
    assert_non_null(fgets(held, sizeof(held), file));
    fclose(file);
    assert_string_equal(held, text);
}

static int count_entries(void)
{
    DIR *listing = opendir(".");
    int count = -2; /* . and .. */

    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

TEST(a_discarded_file_leaves_the_old_one_and_nothing_else)
{
    struct output_file file;

    write_whole("result", "old");
    assert_int_equal(output_file_open(&file, "result", &why), 0);
    fputs("new", file.stream);
    fflush(file.stream);
    expect_result("old");
    output_file_discard(&file);
    expect_result("old");
    assert_int_equal(count_entries(), 1);
}

TEST(replacing_keeps_the_mode_and_follows_links)
{
    struct stat status;

    write_whole("result", "old");
    assert_int_equal(chmod("result", 0600), 0);
    assert_int_equal(symlink("result", "link"), 0);
    write_whole("link", "new");
    expect_result("new");
    assert_true(paths_are_one_file("link", "result"));
    assert_int_equal(stat("result", &status), 0);
    assert_int_equal(status.st_mode & ACCESSPERMS, 0600);
}

static void open_result_as_40(int flags)
{
    int fd = open("result", flags | O_CLOEXEC, 0600);

    if (fd < 0)
        fail_msg("cannot open the result");
    assert_int_equal(dup2(fd, 40), 40);
    close(fd);
}

TEST(a_file_that_the_shell_opened_is_continued)
{
    struct output_file file;

    open_result_as_40(O_WRONLY | O_CREAT | O_TRUNC);
    unlink("link");
    assert_int_equal(symlink("/dev/fd/40", "link"), 0);
    assert_int_equal(write(40, "a", 1), 1);
    write_whole("/dev/fd/40", "b");
    write_whole("/proc/self/fd/40", "c");
    write_whole("link", "d");
    assert_int_equal(write(40, "e", 1), 1);
    expect_result("abcde");

    open_result_as_40(O_RDONLY);
    assert_int_equal(output_file_open(&file, "link", &why), -EBADF);
    close(40);
    expect_result("abcde");
}

TEST(failures_name_the_path)
{
    struct output_file file;

    assert_int_equal(output_file_open(&file, "absent/result", &why), -ENOENT);
    assert_contains(why.text, "cannot write absent/result");
    assert_int_equal(output_file_open(&file, "/dev/full", &why), 0);
    fputs("text", file.stream);
    assert_int_equal(output_file_commit(&file, &why), -ENOSPC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_discarded_file_leaves_the_old_one_and_nothing_else),
        cmocka_unit_test(replacing_keeps_the_mode_and_follows_links),
        cmocka_unit_test(a_file_that_the_shell_opened_is_continued),
        cmocka_unit_test(failures_name_the_path),
    };

    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
