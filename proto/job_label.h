/* A label is the client's own name for one job, such as the id of a request. */
#pragma once

#include <string.h>

#include "base/reason.h"
#include "base/text.h"
#include "proto/limits.h"

/* NULL and the empty string both mean that the job has no label. */
static inline int job_label_check(const char *label, struct reason *why)
{
    if (!label || !*label)
        return 0;
    if (strlen(label) > LABEL_MAX_BYTES)
        return fail(why, -EINVAL, "a label has at most %d bytes, and %s has %zu", LABEL_MAX_BYTES,
                    text_quote(label).text, strlen(label));
    if (!text_is_plain(label))
        return fail(why, -EINVAL, "the label %s has a control character, or is not UTF-8",
                    text_quote(label).text);
    return 0;
}
