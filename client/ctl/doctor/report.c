#include "client/ctl/doctor/report.h"

#include "client/ctl/doctor/anonymous.h"
#include "client/ctl/doctor/machine.h"

struct report_writer {
    struct json_writer json;
    bool anonymous;
};

const char *const doctor_verdict_names[] = {
    [VERDICT_OK] = "ok",
    [VERDICT_ABSENT] = "absent",
    [VERDICT_WARNING] = "warning",
    [VERDICT_FAILED] = "failed",
};

size_t doctor_device_count(const struct doctor_report *report)
{
    return report->status ? MIN(report->status->n_devices, DEVICES_MAX) : 0;
}

size_t doctor_count_failures(const struct doctor_report *report)
{
    size_t count = 0;

    for (size_t i = 0; i < report->row_count; i++)
        count += report->rows[i].finding.verdict == VERDICT_FAILED;
    return count;
}

/* Writes text that may have a name in it, or null if the text is empty. */
static void put_text(struct report_writer *writer, const char *key, const char *text)
{
    if (!*text)
        json_put_null(&writer->json, key);
    else
        json_put_string(&writer->json, key, writer->anonymous ? anonymous_copy(text).text : text);
}

static void put_device(struct report_writer *writer, const Gpuarb__Device *device)
{
    struct json_writer *json = &writer->json;

    json_begin_object(json, NULL);
    json_put_string(json, "name", device->name);
    json_put_string(json, "backend", device->backend);
    json_put_string(json, "architecture", device->architecture);
    json_put_count(json, "cus", device->cus);
    json_put_count(json, "memory_bytes", device->memory_bytes);
    json_put_count(json, "cu_granule", device->cu_granule);
    json_put_count(json, "priority_levels", device->priority_levels);
    put_text(writer, "runtime", device->runtime);
    put_text(writer, "cannot_host", device->cannot_host);
    put_text(writer, "no_preemption", device->no_preemption);
    json_end_object(json);
}

static void put_unusable(struct report_writer *writer, const Gpuarb__UnusableGpu *gpu)
{
    json_begin_object(&writer->json, NULL);
    json_put_string(&writer->json, "backend", gpu->backend);
    put_text(writer, "cause", gpu->cause);
    json_end_object(&writer->json);
}

static void put_row(struct report_writer *writer, const struct doctor_row *row)
{
    struct json_writer *json = &writer->json;

    json_begin_object(json, NULL);
    json_put_optional(json, "device", row->device != NO_DEVICE, row->device);
    json_put_string(json, "check", row->check);
    json_put_string(json, "shows", row->shows);
    json_put_string(json, "verdict", doctor_verdict_names[row->finding.verdict]);
    put_text(writer, "measured", row->finding.measured);
    json_put_string(json, "mend", row->finding.advice);
    json_end_object(json);
}

void doctor_write_json(const struct doctor_report *report, bool for_maintainers, FILE *out)
{
    struct report_writer writer = { { .out = out }, .anonymous = for_maintainers };
    struct json_writer *json = &writer.json;

    json_begin_object(json, NULL);
    json_put_string(json, "version", GPUARB_VERSION);
    put_text(&writer, "kernel", report->system.release);
    json_put_bool(json, "healthy", doctor_count_failures(report) == 0);
    put_text(&writer, "start_failure", report->start_failure.text);
    if (for_maintainers)
        machine_put(json);
    json_begin_array(json, "devices");
    for (size_t i = 0; i < doctor_device_count(report); i++)
        put_device(&writer, report->status->devices[i]);
    json_end_array(json);
    json_begin_array(json, "unusable_gpus");
    for (size_t i = 0; report->status && i < report->status->n_unusable_gpus; i++)
        put_unusable(&writer, report->status->unusable_gpus[i]);
    json_end_array(json);
    json_begin_array(json, "checks");
    for (size_t i = 0; i < report->row_count; i++)
        put_row(&writer, &report->rows[i]);
    json_end_array(json);
    json_end_object(json);
}
