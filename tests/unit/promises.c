/*
 * Keeps docs/promises.md honest. The compiler does the rest: a TEST() that no main() runs is an
 * unused function, which is an error.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/test.h"

enum {
    PROMISES = 6,
    TRAPS = 12,
};

/* From the checkout whose build folder this program is in. The caller frees it. */
static char *read_source(const char *name)
{
    char path[PATH_MAX + 128] = "", *build = NULL, *text = NULL;
    size_t room = 0;
    FILE *file;

    assert_true(readlink("/proc/self/exe", path, PATH_MAX - 1) > 0);
    for (char *at = path; (at = strstr(at, "/build/")); at++)
        build = at;
    if (!build)
        fail_msg("%s is in no build folder", path);
    snprintf(build + 1, 128, "%s", name);
    file = fopen(path, "re");
    if (!file || getdelim(&text, &room, '\0', file) < 0)
        fail_msg("cannot read %s", path);
    fclose(file);
    return text;
}

/* Each is a link: [name](../tests/file.c). Returns how many the row has. */
static unsigned check_tests_in(const char *row)
{
    unsigned count = 0;

    for (const char *link = strrchr(row, '|'); link > row && *--link != '|';) {
        char name[128], file[128], definition[160], property[160], *source;

        if (*link != '[')
            continue;
        if (sscanf(link, "[%127[^]]](../%127[^)])", name, file) != 2)
            fail_msg("this names no test: %s", link);
        snprintf(definition, sizeof(definition), "\nTEST(%s)\n", name);
        snprintf(property, sizeof(property), "\nPROPERTY(%s,", name);
        source = read_source(file);
        if (!strstr(source, definition) && !strstr(source, property))
            fail_msg("%s has no test %s", file, name);
        free(source);
        count++;
    }
    return count;
}

/* Returns the number of rows under the heading. */
static unsigned check_table(const char *heading)
{
    char *page = read_source("docs/promises.md"), *rest = strstr(page, heading);
    unsigned rows = 0;

    assert_non_null(rest);
    rest = strstr(rest, "\n|---");
    assert_non_null(rest);
    rest = strchr(rest + 1, '\n') + 1;
    for (const char *row; (row = strsep(&rest, "\n")) && *row == '|'; rows++)
        if (check_tests_in(row) == 0)
            fail_msg("no test stands behind %s", row);
    free(page);
    return rows;
}

TEST(every_promise_names_tests_that_exist)
{
    assert_int_equal(check_table("# Promises\n"), PROMISES);
}

TEST(every_trap_names_tests_that_exist)
{
    assert_int_equal(check_table("\n## Traps\n"), TRAPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_promise_names_tests_that_exist),
        cmocka_unit_test(every_trap_names_tests_that_exist),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
