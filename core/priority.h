/* The range of a queue's or a job's priority. Higher wins. */
#pragma once

enum {
    PRIORITY_MIN = -99,
    PRIORITY_MAX = 99,
};

/* The values of the key "priority_scope": whose jobs a tenant's priorities are compared with. */
#define PRIORITY_SCOPES ((const char *const[]){ "device", "tenant", NULL })
