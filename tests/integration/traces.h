/* Helpers that write traces for tests of gpuarbctl, and read the CSV that it prints for them. */
#pragma once

#include "client/lab/trace/trace.h"
#include "tests/integration/ctl.h"

/* To save escapes, the text of a file uses ' in place of ", and file_of() converts it. */
#define HEADER "{'type':'header','format':'gpuarb-trace','version':1}\n"
#define QUEUE(name, keys) "{'type':'queue','name':'" name "'" keys "}\n"
#define JOBS(queue, keys) "{'type':'job','queue':'" queue "','steps':[{'kernel_ns':2e4}]" keys "}\n"
#define ONE_JOB HEADER QUEUE("a", "") JOBS("a", "")

static inline const char *file_of(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");

    if (!file)
        fail_msg("cannot write %s", path);
    for (; *text; text++)
        fputc(*text == '\'' ? '"' : *text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

static inline const char *trace_of(const char *text)
{
    return file_of("trace.jsonl", text);
}

struct row {
    int64_t release_ns, start_ns, end_ns;
    const char *rest; /* the remaining columns, starting with the deadline */
};

/* Returns the printed CSV row that starts with a queue and a job, such as "a,0". */
static inline struct row row_of(const char *key)
{
    char start[80], *at;
    struct row row;

    snprintf(start, sizeof(start), "\n%s,", key);
    assert_contains(printed.text, start);
    at = strstr(printed.text, start) + strlen(start);
    row.release_ns = strtoll(at, &at, 10);
    row.start_ns = strtoll(at + 1, &at, 10);
    row.end_ns = strtoll(at + 1, &at, 10);
    row.rest = at + 1;
    return row;
}

static inline void assert_starts(const char *text, const char *start)
{
    if (strncmp(text, start, strlen(start)) != 0)
        fail_msg("\"%.80s\" does not start with \"%s\"", text, start);
}

static inline struct trace loaded(const char *path)
{
    struct trace trace;
    struct reason why;

    if (trace_load(&trace, path, &why) < 0)
        fail_msg("%s", why.text);
    return trace;
}
