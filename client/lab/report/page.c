/* Assembles the HTML page from the files in page/ and the report's data. */
#include "client/lab/report/runs.h"

#include <assert.h>
#include <string.h>

#include "base/embed.h"

/* Each module comes after those that it imports. */
/* clang-format off */
#define FOR_SCRIPTS(f) \
    f(format) f(dom) f(spans) f(load) f(statistics) f(occupancy) f(shares) f(tracks) f(view) \
    f(canvas) f(lanes) f(device) f(overview) f(blame) f(details) f(controls) f(address) \
    f(timeline) f(latency) f(headline) f(summary) f(chains) f(main)
/* clang-format on */

#define EMBED_SCRIPT(name) EMBED_FILE(name##_js, "client/lab/report/page/" #name ".js");
#define LIST_SCRIPT(name) &name##_js,

FOR_SCRIPTS(EMBED_SCRIPT)
EMBED_FILE(page_html, "client/lab/report/page/page.html");
EMBED_FILE(page_css, "client/lab/report/page/page.css");

/* Copies the page up to the placeholder, and returns the text after the placeholder. */
static const char *copy_until(const char *page, const char *placeholder, FILE *out)
{
    const char *found = strstr(page, placeholder);

    assert(found);
    fwrite(page, 1, (size_t)(found - page), out);
    return found + strlen(placeholder);
}

/* Drops the import statements, because all the modules are joined into one script. */
static void copy_module(const char *text, FILE *out)
{
    for (const char *import; (import = strstr(text, "\nimport ")); text = strchr(import, ';') + 1)
        fwrite(text, 1, (size_t)(import - text), out);
    fputs(text, out);
}

int report_write_page(const struct trace_report *report, FILE *out, struct reason *why)
{
    static const struct embedded_file *const modules[] = { FOR_SCRIPTS(LIST_SCRIPT) };
    const char *page = copy_until(page_html.data, "/* page.css */", out);
    int r;

    fputs(page_css.data, out);
    page = copy_until(page, "/* the modules */", out);
    for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
        copy_module(modules[i]->data, out);
    page = copy_until(page, "/* the data */", out);
    r = report_write_page_data(report, out, why);
    fputs(page, out);
    return r;
}
