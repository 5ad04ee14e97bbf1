/* `gpuarbctl usage`. The daemon adds the usage up, because only it may read the file. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/csv_writer.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/command.h"
#include "client/ctl/status.h"
#include "client/ctl/tenant_names.h"
#include "client/status/query.h"

#define DEFAULT_SINCE "7d"

enum {
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_BY,
    OPTION_CSV,
};

static const struct command_option options[] = {
    [OPTION_SINCE] = { "since", "WHEN",
                       "the start: a time ago, or a date and local time (default: 7d)" },
    [OPTION_UNTIL] = { "until", "WHEN", "the end, in the same form (default: now)" },
    [OPTION_BY] = { "by", "KEYS",
                    "group by tenant (the default), class or queue, or by several with commas" },
    [OPTION_CSV] = { "csv", NULL, "print CSV" },
};

enum usage_key {
    KEY_TENANT,
    KEY_CLASS,
    KEY_QUEUE,
    KEY_COUNT,
};

static const char *const key_names[] = { "tenant", "class", "queue" };

struct usage_report {
    bool by[KEY_COUNT];
    int64_t since_ms, until_ms;
    const Gpuarb__Usage *usage;
};

static const char *name_in(const Gpuarb__UsageRow *row, enum usage_key key)
{
    return key == KEY_TENANT ? row->tenant : key == KEY_CLASS ? row->class_name : row->queue;
}

/* Options */

static bool parse_date(const char *text, int64_t *ms)
{
    static const char *const formats[] = { "%F", "%F %R", "%F %T", "%FT%R", "%FT%T" };

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        struct tm date = { .tm_isdst = -1 };
        const char *end = strptime(text, formats[i], &date);
        int day = date.tm_mday;

        if (end && !*end) {
            *ms = mktime(&date) * 1000;
            return *ms >= 0 && date.tm_mday == day; /* February 30 would become a day in March */
        }
    }
    return false;
}

static int read_time(const char *option, const char *text, int64_t now_ms, int64_t *ms,
                     struct reason *why)
{
    int64_t ago_ns;

    if (parse_duration(text, &ago_ns, why) == 0)
        *ms = MAX(now_ms - ago_ns / MSEC, 0);
    else if (!parse_date(text, ms))
        return fail(why, -EINVAL,
                    "--%s: %s is neither a time such as 7d, 12h or 30min, nor a date such as "
                    "2027-01-31 or \"2027-01-31 14:00\"",
                    option, text_quote(text).text);
    return 0;
}

/* Tenants choose the names of their queues, so two tenants' queues never share a row. */
static int read_keys(const char *text, bool by[KEY_COUNT], struct reason *why)
{
    for (const char *word = text; word; word = strchr(word, ',') ? strchr(word, ',') + 1 : NULL) {
        size_t length, key = 0;

        word += strspn(word, " ");
        length = strcspn(word, ",");
        while (key < KEY_COUNT &&
               (strlen(key_names[key]) != length || memcmp(word, key_names[key], length) != 0))
            key++;
        if (key == KEY_COUNT)
            return fail(why, -EINVAL, "--by takes tenant, class or queue, not %s",
                        text_quote(text).text);
        by[key] = true;
    }
    by[KEY_TENANT] |= by[KEY_QUEUE];
    return 0;
}

static int read_options(const struct invocation *invocation, struct usage_report *report,
                        struct reason *why)
{
    const char *const *values = invocation->values;
    struct timespec now;
    int64_t now_ms;
    int r;

    clock_gettime(CLOCK_REALTIME, &now);
    report->until_ms = now_ms = now.tv_sec * 1000 + now.tv_nsec / MSEC;
    if (invocation->json && values[OPTION_CSV])
        return fail(why, -EINVAL, "give either --json or --csv");
    r = read_keys(values[OPTION_BY] ? values[OPTION_BY] : "tenant", report->by, why);
    if (r == 0)
        r = read_time("since", values[OPTION_SINCE] ? values[OPTION_SINCE] : DEFAULT_SINCE, now_ms,
                      &report->since_ms, why);
    if (r == 0 && values[OPTION_UNTIL])
        r = read_time("until", values[OPTION_UNTIL], now_ms, &report->until_ms, why);
    if (r == 0 && report->since_ms >= report->until_ms)
        return fail(why, -ERANGE, "--since (by default " DEFAULT_SINCE ") must be before %s",
                    values[OPTION_UNTIL] ? "--until" : "now");
    return r;
}

/* Output */

struct date_text {
    char text[32];
};

static struct date_text format_date(int64_t ms)
{
    struct date_text out = { "?" };
    struct tm date;

    if (localtime_r(&(time_t){ ms / 1000 }, &date))
        strftime(out.text, sizeof(out.text), "%F %R", &date);
    return out;
}

static void add_amounts(struct table *table, const Gpuarb__UsageRow *row)
{
    double gib_hours = (double)row->memory_kib_seconds / (double)MIB / 3600;

    table_add(table, "%s", format_duration((int64_t)MIN(row->gpu_ns, INT64_MAX)).text);
    table_add(table, gib_hours > 0 && gib_hours < 0.001 ? "<0.001" : "%.3f", gib_hours);
    table_add(table, "%" PRIu64, row->jobs);
    table_add(table, "%" PRIu64, row->misses);
}

static int print_table(const struct usage_report *report, struct reason *why)
{
    static const char *const headings[] = { "TENANT", "CLASS", "QUEUE" };
    static const char *const amounts[] = { "GPU TIME", "MEMORY GiB-h", "JOBS", "MISSES" };
    const Gpuarb__Usage *usage = report->usage;
    struct column columns[KEY_COUNT + ARRAY_SIZE(amounts)];
    struct table table = { .columns = columns };

    for (enum usage_key key = 0; key < KEY_COUNT; key++)
        if (report->by[key])
            columns[table.column_count++] = (struct column){ .heading = headings[key] };
    for (size_t i = 0; i < ARRAY_SIZE(amounts); i++)
        columns[table.column_count++] = (struct column){ .heading = amounts[i], .right = true };
    for (size_t i = 0; i < usage->n_rows; i++) {
        if (report->by[KEY_TENANT])
            table_add(&table, "%s", tenant_label_of_usage(usage->rows[i]).text);
        for (enum usage_key key = KEY_CLASS; key < KEY_COUNT; key++)
            if (report->by[key])
                table_add(&table, "%s", name_in(usage->rows[i], key));
        add_amounts(&table, usage->rows[i]);
    }
    printf("%s from %s to %s", usage->n_rows ? "Usage" : "No usage",
           format_date(report->since_ms).text, format_date(report->until_ms).text);
    if (usage->first_ms > report->since_ms)
        printf("; the records begin at %s", format_date(usage->first_ms).text);
    puts(".");
    return table_print_section(&table, stdout, why);
}

static double gib_seconds(const Gpuarb__UsageRow *row)
{
    return (double)row->memory_kib_seconds / (double)MIB;
}

static void print_json(const struct usage_report *report)
{
    const Gpuarb__Usage *usage = report->usage;
    struct json_writer json = { .out = stdout };

    json_begin_object(&json, NULL);
    json_put_integer(&json, "since_ms", report->since_ms);
    json_put_integer(&json, "until_ms", report->until_ms);
    json_put_optional(&json, "first_record_ms", usage->first_ms, usage->first_ms);
    json_begin_array(&json, "rows");
    for (size_t i = 0; i < usage->n_rows; i++) {
        const Gpuarb__UsageRow *row = usage->rows[i];

        json_begin_object(&json, NULL);
        for (enum usage_key key = 0; key < KEY_COUNT; key++)
            if (report->by[key])
                json_put_string(&json, key_names[key], name_in(row, key));
        json_put_count(&json, "gpu_ns", row->gpu_ns);
        json_begin_value(&json, "memory_gib_seconds");
        printf("%.6f", gib_seconds(row));
        json_put_count(&json, "jobs", row->jobs);
        json_put_count(&json, "misses", row->misses);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_csv(const struct usage_report *report)
{
    for (enum usage_key key = 0; key < KEY_COUNT; key++)
        if (report->by[key])
            printf("%s,", key_names[key]);
    puts("gpu_ns,memory_gib_seconds,jobs,misses");
    for (size_t i = 0; i < report->usage->n_rows; i++) {
        const Gpuarb__UsageRow *row = report->usage->rows[i];

        for (enum usage_key key = 0; key < KEY_COUNT; key++) {
            if (report->by[key]) {
                csv_put_text(stdout, text_make_plain((char *)name_in(row, key)));
                putchar(',');
            }
        }
        printf("%" PRIu64 ",%.6f,%" PRIu64 ",%" PRIu64 "\n", row->gpu_ns, gib_seconds(row),
               row->jobs, row->misses);
    }
}

/* The largest users come first. */
static int compare_rows(const void *first, const void *second)
{
    const Gpuarb__UsageRow *a = *(Gpuarb__UsageRow *const *)first;
    const Gpuarb__UsageRow *b = *(Gpuarb__UsageRow *const *)second;
    int order = COMPARE(b->gpu_ns, a->gpu_ns);

    for (enum usage_key key = 0; !order && key < KEY_COUNT; key++)
        order = strcmp(name_in(a, key), name_in(b, key));
    return order;
}

static int print_report(const struct invocation *invocation, const struct usage_report *report,
                        struct reason *why)
{
    const Gpuarb__Usage *usage = report->usage;

    if (usage->damaged_lines)
        notice("damaged lines in the usage file, which were skipped: %" PRIu64,
               usage->damaged_lines);
    if (*usage->unsaved)
        notice("a restart would lose the recent part of this usage: %s", usage->unsaved);
    if (usage->n_rows)
        qsort((void *)usage->rows, usage->n_rows, sizeof(*usage->rows), compare_rows);
    if (invocation->json)
        print_json(report);
    else if (invocation->values[OPTION_CSV])
        print_csv(report);
    else
        return print_table(report, why);
    return 0;
}

static int run_usage(const struct invocation *invocation, struct reason *why)
{
    Gpuarb__ReadUsage read = GPUARB__READ_USAGE__INIT;
    struct usage_report report = { 0 };
    struct arena arena = { 0 };
    int r;

    if (read_options(invocation, &report, why) < 0)
        return EXIT_USAGE;
    read.since_ms = report.since_ms;
    read.until_ms = invocation->values[OPTION_UNTIL] ? report.until_ms : 0;
    read.by_tenant = report.by[KEY_TENANT];
    read.by_class = report.by[KEY_CLASS];
    read.by_queue = report.by[KEY_QUEUE];
    r = query_usage(invocation->socket, &read, &arena, &report.usage, why);
    if (r == 0)
        r = print_report(invocation, &report, why);
    arena_free(&arena);
    return status_exit(r, why);
}

const struct command usage_command = {
    .name = "usage",
    .summary = "add up past GPU time, memory, jobs and misses by tenant, class or queue",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl usage --since 7d --by class\n"
                "  sudo gpuarbctl usage --since 2027-01-01 --until 2027-02-01 --csv >january.csv\n",
    .run = run_usage,
};
