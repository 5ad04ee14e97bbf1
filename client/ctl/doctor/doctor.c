#include "client/ctl/doctor/doctor.h"

#include <string.h>

#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/command.h"
#include "client/ctl/doctor/report.h"
#include "client/ctl/private_daemon.h"
#include "client/ctl/table.h"
#include "client/status/query.h"

enum {
    OPTION_BACKEND,
    OPTION_CONFIG,
    OPTION_REPORT,
};

static const struct command_option options[] = {
    [OPTION_BACKEND] = { "backend", "NAME",
                         "start and test a private gpuarbd: auto, hip, cuda or cpu" },
    [OPTION_CONFIG] = { "config", "FILE",
                        "start and test a private gpuarbd with this configuration" },
    [OPTION_REPORT] = { "report", "FILE", "also write an anonymous report for the maintainers" },
};

/* Adds the rows for the daemon and the device files. If there is no status, error says why. */
static void examine_system(struct doctor_report *report, bool private, const struct reason *error)
{
    const struct node_access access = doctor_measure_access();
    struct finding daemon = { .verdict = VERDICT_OK };
    bool has_gpu =
        doctor_device_count(report) && strcmp(report->status->devices[0]->backend, "cpu") != 0;

    if (report->status) {
        snprintf(daemon.measured, sizeof(daemon.measured), "%s gpuarbd %s, policy %s",
                 private ? "a private" : "the running", report->status->daemon_version,
                 report->status->policy);
    } else {
        daemon.verdict = VERDICT_FAILED;
        daemon.advice = private ? "gpuarbd's own message, on standard error, has the cause."
                                : "Start gpuarbd, or name its socket with --socket.";
        snprintf(daemon.measured, sizeof(daemon.measured), "%s", error->text);
    }
    report->rows[report->row_count++] =
        (struct doctor_row){ NO_DEVICE, "daemon", "system", daemon };
    report->rows[report->row_count++] = (struct doctor_row){ NO_DEVICE, "permissions", "system",
                                                             evaluate_access(&access, has_gpu) };
}

static void examine_devices(struct doctor_report *report, const char *socket)
{
    for (uint32_t device = 0; device < doctor_device_count(report); device++) {
        for (size_t i = 0; i < DEVICE_CHECKS; i++) {
            const struct doctor_check *check = &doctor_checks[i];
            const char *cannot_host = report->status->devices[device]->cannot_host;
            struct finding finding = { .verdict = VERDICT_ABSENT };

            if (*cannot_host)
                snprintf(finding.measured, sizeof(finding.measured), "%s", cannot_host);
            else
                finding = doctor_run_check(check, socket, device);
            report->rows[report->row_count++] =
                (struct doctor_row){ (int)device, check->name, check->shows, finding };
        }
    }
}

static void examine_private(struct doctor_report *report, const struct daemon_settings *settings)
{
    struct private_daemon daemon;
    struct reason error;
    bool started = private_daemon_start(&daemon, settings, &error) == 0;

    if (started)
        query_status(daemon.socket, &report->arena, &report->status, &error);
    else
        report->start_failure = daemon.last_line;
    examine_system(report, true, &error);
    if (started) {
        examine_devices(report, daemon.socket);
        private_daemon_stop(&daemon);
    }
}

/* Returns false, and adds no rows, if no daemon is running and the user named no socket. */
static bool examine_running(struct doctor_report *report, const char *socket)
{
    const char *from_environment = getenv("GPUARB_SOCKET");
    struct reason error;
    int r = query_status(socket, &report->arena, &report->status, &error);

    if ((r == -ENOENT || r == -ECONNREFUSED) && !socket && !(from_environment && *from_environment))
        return false;
    examine_system(report, false, &error);
    examine_devices(report, socket);
    return true;
}

/* Each piece of advice appears once, under the first check that calls for it. */
static void print_advice(const struct doctor_report *report)
{
    for (size_t i = 0; i < report->row_count; i++) {
        const char *advice = report->rows[i].finding.advice;

        for (size_t earlier = 0; advice && earlier < i; earlier++)
            if (report->rows[earlier].finding.advice == advice)
                advice = NULL;
        if (advice)
            printf("\nTo fix %s: %s\n", report->rows[i].check, advice);
    }
}

static int print_text(const struct doctor_report *report, struct reason *why)
{
    static const struct column columns[] = {
        { .heading = "DEVICE", .right = true },
        { .heading = "CHECK" },
        { .heading = "SHOWS" },
        { .heading = "VERDICT" },
        { .heading = "MEASURED" },
    };
    struct table table = TABLE_OF(columns);
    int r;

    printf("gpuarbctl " GPUARB_VERSION " on %s %s %s\n", report->system.sysname,
           report->system.release, report->system.machine);
    for (size_t i = 0; i < doctor_device_count(report); i++) {
        const Gpuarb__Device *device = report->status->devices[i];

        printf("device %zu: %s (%s, %s), %u CUs, %s\n", i, text_make_plain(device->name),
               text_make_plain(device->backend), text_make_plain(device->architecture), device->cus,
               format_bytes(device->memory_bytes).text);
    }
    putchar('\n');
    for (const struct doctor_row *row = report->rows; row < report->rows + report->row_count;
         row++) {
        if (row->device == NO_DEVICE)
            table_add(&table, "%s", "");
        else
            table_add(&table, "%d", row->device);
        table_add(&table, "%s", row->check);
        table_add(&table, "%s", row->shows);
        table_add(&table, "%s", doctor_verdict_names[row->finding.verdict]);
        table_add(&table, "%s", row->finding.measured);
    }
    r = table_print(&table, stdout, why);
    print_advice(report);
    return r;
}

static int check_usage(const struct invocation *invocation, const struct daemon_settings *settings,
                       struct reason *why)
{
    static const char *const backends[] = { "auto", "hip", "cuda", "cpu" };
    bool known = !settings->backend;

    for (size_t i = 0; !known && i < ARRAY_SIZE(backends); i++)
        known = strcmp(settings->backend, backends[i]) == 0;
    if (!known)
        return fail(why, -EINVAL, "--backend takes auto, hip, cuda or cpu, not %s",
                    text_quote(settings->backend).text);
    if (invocation->socket && (settings->backend || settings->config))
        return fail(why, -EINVAL, "--socket names a running gpuarbd, and --%s starts another",
                    settings->backend ? "backend" : "config");
    return 0;
}

static int run_doctor(const struct invocation *invocation, struct reason *why)
{
    static struct doctor_report report;
    const struct daemon_settings settings = {
        .backend = invocation->values[OPTION_BACKEND],
        .config = invocation->values[OPTION_CONFIG],
    };
    const char *path = invocation->values[OPTION_REPORT];
    struct output_file file;
    int r = 0;

    if (check_usage(invocation, &settings, why) < 0)
        return EXIT_USAGE;
    if (path && output_file_open(&file, path, why) < 0)
        return EXIT_FAILURE;
    uname(&report.system);
    if (settings.backend || settings.config || !examine_running(&report, invocation->socket))
        examine_private(&report, &settings);

    if (path) {
        doctor_write_json(&report, true, file.stream);
        r = output_file_commit(&file, why);
    }
    if (r == 0 && !output_is_stdout(path)) {
        if (invocation->json)
            doctor_write_json(&report, false, stdout);
        else
            r = print_text(&report, why);
    }
    arena_free(&report.arena);
    return r < 0 || doctor_count_failures(&report) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "test whether priorities, preemption and timing work on this machine",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  gpuarbctl doctor\n"
                "  gpuarbctl doctor --backend hip\n"
                "  gpuarbctl doctor --report report.json\n",
    .run = run_doctor,
};
