#include "tests/hip/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/test.h"

static char path[] = "/tmp/gpuarb-standin-XXXXXX";
static FILE *file;

static void remove_log(void)
{
    unlink(path);
}

void hardware_log_begin(void)
{
    if (!file) {
        close(mkstemp(path));
        file = fopen(path, "re");
        atexit(remove_log);
        setenv("STANDIN_LOG", path, 1);
    }
    assert_non_null(file);
    assert_int_equal(truncate(path, 0), 0);
}

static void restart(void)
{
    fflush(file); /* discards stdio's read buffer */
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
}

/* Returns the log's next line without its leading pid, or NULL at the end. */
static const char *next_event(void)
{
    static char line[1024];

    return fgets(line, sizeof(line), file) ? line + strspn(line, "0123456789 ") : NULL;
}

static bool begins(const char *event, const char *words)
{
    return strncmp(event, words, strlen(words)) == 0 && strchr(" \n", event[strlen(words)]);
}

static const char *value_of(const char *event, const char *key)
{
    const char *found = strstr(event, key);

    if (!found)
        fail_msg("\"%s\" has no %s", event, key);
    return found + strlen(key);
}

static void copy_word(char *to, size_t size, const char *from)
{
    snprintf(to, size, "%.*s", (int)strcspn(from, " \n"), from);
}

struct dispatched last_dispatch(const char *kernel)
{
    struct dispatched last = { 0 };
    char words[128];

    snprintf(words, sizeof(words), "dispatch %s", kernel);
    restart();
    for (const char *event; (event = next_event());) {
        if (!begins(event, words))
            continue;
        last.queue = (unsigned)strtoul(value_of(event, "queue="), NULL, 10);
        last.priority = (unsigned)strtoul(value_of(event, "priority="), NULL, 10);
        copy_word(last.cus, sizeof(last.cus), value_of(event, "cus="));
        copy_word(last.arguments, sizeof(last.arguments), value_of(event, "arguments="));
    }
    if (!last.cus[0])
        fail_msg("%s never reached a hardware queue", kernel);
    return last;
}

unsigned count_events(const char *words)
{
    unsigned count = 0;

    restart();
    for (const char *event; (event = next_event());)
        count += begins(event, words);
    return count;
}

struct queue_count count_queues(void)
{
    struct queue_count count = { 0 };

    restart();
    for (const char *event; (event = next_event());) {
        count.alive += begins(event, "create");
        count.alive -= begins(event, "destroy");
        count.peak = MAX(count.peak, count.alive);
    }
    return count;
}
