#include "client/ctl/evictions.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/command.h"

static void print_json(const Gpuarb__Adjusted *result)
{
    struct json_writer json = { .out = stdout };

    json_begin_object(&json, NULL);
    json_begin_array(&json, "evictions");
    for (size_t i = 0; i < result->n_evictions; i++) {
        const Gpuarb__Eviction *eviction = result->evictions[i];

        json_begin_object(&json, NULL);
        json_put_string(&json, "name", eviction->name);
        json_put_optional(&json, "pid", eviction->pid, eviction->pid);
        json_put_count(&json, "device", eviction->device);
        json_put_count(&json, "moved_bytes", eviction->moved_bytes);
        json_put_count(&json, "swapped_bytes", eviction->swapped_bytes);
        json_put_string(&json, "failure", *eviction->failure ? eviction->failure : NULL);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static struct reason title_of(const Gpuarb__Eviction *eviction)
{
    struct reason title;

    reason_set(&title, "%s (pid %u)", eviction->name, eviction->pid);
    text_make_plain(title.text);
    return title;
}

static void print_line(const Gpuarb__Eviction *eviction)
{
    if (eviction->moved_bytes)
        printf("Moved %s of %s from device %u to the host.\n",
               format_bytes(eviction->moved_bytes).text, title_of(eviction).text, eviction->device);
    else if (!*eviction->failure && !eviction->swapped_bytes)
        printf("%s has no memory on device %u that can be moved.\n", title_of(eviction).text,
               eviction->device);
    else if (!*eviction->failure)
        printf("%s has nothing to move from device %u; %s is on the host already.\n",
               title_of(eviction).text, eviction->device,
               format_bytes(eviction->swapped_bytes).text);
}

/* The last failure is the command's error, and each earlier failure is a notice. */
int evictions_print(const Gpuarb__Adjusted *result, bool as_json, struct reason *why)
{
    int r = 0;

    if (!result->n_evictions)
        return fail(why, -ENOENT, "nothing to evict: the target has no program with GPU memory");
    if (as_json)
        print_json(result);
    for (size_t i = 0; !as_json && i < result->n_evictions; i++)
        print_line(result->evictions[i]);
    fflush(stdout);
    for (size_t i = 0; i < result->n_evictions; i++) {
        const Gpuarb__Eviction *eviction = result->evictions[i];

        if (!*eviction->failure)
            continue;
        if (r < 0)
            notice("%s", why->text);
        r = fail(why, -EBUSY, "cannot evict %s from device %u: %s", title_of(eviction).text,
                 eviction->device, eviction->failure);
        text_make_plain(why->text);
    }
    return r;
}
