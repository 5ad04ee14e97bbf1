/* `gpuarbctl top` shows frames full-screen on a terminal, and otherwise prints them in turn. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/command.h"
#include "client/ctl/status.h"
#include "client/ctl/top/frame.h"
#include "client/ctl/top/screen.h"

#define INTERVAL_MIN_NS (10 * MSEC)
#define FIRST_SCREEN_NS (200 * MSEC)

enum {
    OPTION_INTERVAL,
    OPTION_COUNT,
    OPTION_SORT,
};

static const struct command_option options[] = {
    [OPTION_INTERVAL] = { "interval", "TIME", "the time between updates (default: 1s)" },
    [OPTION_COUNT] = { "count", "N", "print N updates one after another, and stop" },
    [OPTION_SORT] = { "sort", "KEY", "gpu (the default), wait, misses, memory, priority or name" },
};

struct top {
    const char *socket;
    int64_t interval_ns;
    uint64_t count; /* the number of frames to print; 0: no limit */
    enum sort_key key;

    struct snapshot snapshot;
    struct frame frame; /* empty while the daemon does not answer */
    int first_line;
};

static int read_options(struct top *top, const char *const *values, struct reason *why)
{
    const char *count = values[OPTION_COUNT], *sort = values[OPTION_SORT];

    top->interval_ns = SEC;
    if (values[OPTION_INTERVAL] && parse_duration(values[OPTION_INTERVAL], &top->interval_ns, why))
        return fail_in(why, -EINVAL, "--interval");
    if (top->interval_ns < INTERVAL_MIN_NS)
        return fail(why, -EINVAL, "--interval must be at least %s",
                    format_duration(INTERVAL_MIN_NS).text);
    top->count = count ? strtoull(count, NULL, 10) : 0;
    if (count && (top->count == 0 || count[strspn(count, "0123456789")]))
        return fail(why, -EINVAL, "--count takes a number above 0, not %s", text_quote(count).text);
    while (sort && strcmp(sort, sort_key_names[top->key]) != 0)
        if (++top->key == SORT_KEYS)
            return fail(why, -EINVAL,
                        "--sort takes gpu, wait, misses, memory, priority or name, not %s",
                        text_quote(sort).text);
    return 0;
}

static int update(struct top *top, struct reason *why)
{
    struct snapshot earlier = top->snapshot;
    int r;

    frame_free(&top->frame);
    top->snapshot = (struct snapshot){ 0 };
    r = snapshot_take(&top->snapshot, top->socket, why);
    if (r == 0)
        r = frame_make(&top->frame, earlier.status, &top->snapshot, why);
    if (r == 0)
        frame_sort(&top->frame, top->key);
    else
        frame_free(&top->frame);
    snapshot_free(&earlier);
    return r;
}

static int print_frames(struct top *top, bool json, struct reason *why)
{
    int r = 0;

    for (uint64_t done = 0; r == 0 && (top->count == 0 || done < top->count); done++) {
        sleep_until(time_after(clock_now(), top->interval_ns));
        r = update(top, why);
        if (r == 0 && json) {
            frame_print_json(&top->frame, stdout);
        } else if (r == 0) {
            fputs(done ? "\n" : "", stdout);
            r = frame_print_text(&top->frame, stdout, why);
        }
        if (r == 0 && fflush(stdout) != 0)
            r = fail_errno(why, "cannot write the output");
    }
    return r;
}

static int draw(struct top *top, struct reason *error, struct reason *why)
{
    char footer[128], *text = NULL;
    size_t size;
    FILE *page = open_memstream(&text, &size);
    int r = 0;

    if (!page)
        return fail_no_memory(why);
    if (top->frame.snapshot)
        r = frame_print_text(&top->frame, page, why);
    else
        fprintf(page, "Waiting for gpuarbd.\n%s\n", text_make_plain(error->text));
    if (fclose(page) != 0)
        r = fail_no_memory(why);
    snprintf(footer, sizeof(footer), " q quit   s sort (by %s)   arrows scroll   every %s",
             sort_key_names[top->key], format_duration(top->interval_ns).text);
    if (r == 0)
        screen_draw(text, &top->first_line, footer);
    free(text);
    return r;
}

static void handle_key(struct top *top, int key)
{
    if (key == 's') {
        top->key = (top->key + 1) % SORT_KEYS;
        if (top->frame.snapshot)
            frame_sort(&top->frame, top->key);
    }
    top->first_line += (key == KEY_DOWN || key == 'j') - (key == KEY_UP || key == 'k');
    top->first_line += ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * screen_rows();
}

/* Keeps running while the daemon is away, so that the user can watch a restart. */
static int show_frames(struct top *top, struct reason *why)
{
    int64_t due_ns = clock_now() + MIN(top->interval_ns, FIRST_SCREEN_NS);
    struct reason error = { "" };
    int r = 0;

    for (int key; r == 0 && (key = screen_await_key(due_ns)) != 'q';) {
        handle_key(top, key);
        if (clock_now() >= due_ns) {
            update(top, &error);
            due_ns = time_after(clock_now(), top->interval_ns);
        }
        r = draw(top, &error, why);
    }
    screen_leave();
    return r;
}

static int run_top(const struct invocation *invocation, struct reason *why)
{
    struct top top = { .socket = invocation->socket };
    int r;

    if (read_options(&top, invocation->values, why) < 0)
        return EXIT_USAGE;
    r = update(&top, why);
    if (r == 0 && !invocation->json && !top.count && screen_enter())
        r = show_frames(&top, why);
    else if (r == 0)
        r = print_frames(&top, invocation->json, why);
    frame_free(&top.frame);
    snapshot_free(&top.snapshot);
    return status_exit(r, why);
}

const struct command top_command = {
    .name = "top",
    .summary = "watch who uses the GPUs and who waits, live",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl top\n"
                "  gpuarbctl top --sort wait --interval 200ms\n"
                "  gpuarbctl top --count 1 --json | jq '.queues[] | {name, gpu_share}'\n",
    .run = run_top,
};
