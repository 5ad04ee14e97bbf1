#include "client/lab/playback/progress.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/units.h"

#define REDRAW_NS (200 * MSEC)
#define ERASE "\r\x1b[K"

enum {
    BAR_CELLS = 30,
};

static bool can_draw(void)
{
    const char *terminal = getenv("TERM");

    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct progress_bar progress_begin(const struct replay_plan *plan, const struct run *run)
{
    struct progress_bar bar = { plan, run,
                                .next_ns = can_draw() ? clock_now() + REDRAW_NS : NEVER };

    for (size_t i = 0; i < plan->trace.series_count; i++)
        bar.loop_ends_ns = MAX(bar.loop_ends_ns, plan->trace.series[i].until_ns);
    return bar;
}

/* The bar must fit on one line, because a carriage return cannot erase a wrapped line. */
static int line_width(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : 79;
}

void progress_show(struct progress_bar *bar, int64_t played_ns)
{
    const struct trace *trace = &bar->plan->trace;
    char cells[BAR_CELLS + 1] = "", line[160];
    size_t ended = 0;
    double part;

    if (clock_now() < bar->next_ns)
        return;
    for (size_t i = 0; i < trace->queue_count; i++)
        ended += atomic_load_explicit(&bar->run->queues[i].ended, memory_order_relaxed);
    part = (double)ended / (double)trace->job_count;
    if (bar->loop_ends_ns)
        part = CLAMP((double)played_ns / (double)bar->loop_ends_ns, part, 1);
    memset(cells, '#', (size_t)(part * BAR_CELLS));
    snprintf(line, sizeof(line), "%s [%-*s] %3d%%  %zu jobs in %s", bar->run->policy, BAR_CELLS,
             cells, (int)(100 * part), ended, format_duration(MAX(played_ns, 0)).text);
    fprintf(stderr, ERASE "%.*s", line_width(), line);
    bar->next_ns = clock_now() + REDRAW_NS;
    bar->shown = true;
}

void progress_end(struct progress_bar *bar)
{
    if (bar->shown)
        fputs(ERASE, stderr);
    bar->shown = false;
}
