/* Everything that `gpuarbctl doctor` has found, and its form in JSON. */
#pragma once

#include <stdio.h>
#include <sys/utsname.h>

#include "client/ctl/doctor/doctor.h"
#include "client/status/query.h"

enum {
    NO_DEVICE = -1,
    DEVICES_MAX = 64,
};

struct doctor_row {
    int device;
    const char *check, *shows;
    struct finding finding;
};

struct doctor_report {
    const Gpuarb__Status *status; /* NULL if no daemon answered */
    struct reason start_failure;  /* the last words of a private daemon that did not start */
    struct arena arena;
    struct utsname system;
    struct doctor_row rows[2 + DEVICES_MAX * DEVICE_CHECKS];
    size_t row_count;
};

extern const char *const doctor_verdict_names[];

size_t doctor_device_count(const struct doctor_report *report);
size_t doctor_count_failures(const struct doctor_report *report);

/* A report for maintainers also describes the machine, and has no names of users or of the host. */
void doctor_write_json(const struct doctor_report *report, bool for_maintainers, FILE *out);
