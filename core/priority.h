/* The range of a queue's or a job's priority. Higher wins. */
#pragma once

enum {
    PRIORITY_MIN = -99,
    PRIORITY_MAX = 99,
};
