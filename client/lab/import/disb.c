#include "client/lab/import/disb.h"

#include <stdlib.h>

#include "base/text.h"
#include "client/lab/import/number.h"
#include "client/lab/import/scan.h"

static const char *const load_names[] = { "periodic", "poisson", "continuous", "trace",
                                          "dependent" };

/* Returns -EINVAL if the value is not an array. */
static ssize_t count_elements(struct text_span array)
{
    struct scan scan = scan_of(array);
    struct text_span element;
    ssize_t count = 0;

    if (scan_enter(&scan, '[') < 0)
        return -EINVAL;
    while (scan_element(&scan) > 0 && scan_value(&scan, &element) == 0)
        count++;
    return count;
}

/* Early releases of DISB called the load "strategy". */
static struct text_span load_of(struct text_span task)
{
    struct text_span load = scan_find(task, "load");

    return load.text ? load : scan_find(task, "strategy");
}

static int read_amount(struct text_span text, const char *key, int64_t unit, int64_t *value,
                       struct reason *why)
{
    struct number number;

    if (!text.text)
        return fail(why, -EINVAL, "its load has no \"%s\"", key);
    if (number_read(text, unit, &number) < 0 || number.value < 0)
        return fail(why, -EINVAL, "\"%s\" takes numbers from 0 up, not %s", key,
                    text_quote(span_text(text).text).text);
    *value = number.value;
    return 0;
}

static int read_arrivals(struct disb_task *task, struct text_span array, struct reason *why)
{
    ssize_t count = count_elements(array);
    struct scan scan = scan_of(array);
    struct text_span time;
    int r = scan_enter(&scan, '[');

    if (r < 0 || count < 0)
        return fail(why, -EINVAL, "its load needs \"trace\", an array of milliseconds");
    task->arrivals_ns = calloc((size_t)count + 1, sizeof(*task->arrivals_ns));
    if (!task->arrivals_ns)
        return fail_no_memory(why);
    while (r == 0 && scan_element(&scan) > 0 && scan_value(&scan, &time) == 0)
        r = read_amount(time, "trace", MSEC, &task->arrivals_ns[task->arrival_count++], why);
    sort_times(task->arrivals_ns, task->arrival_count);
    return r;
}

static int read_dependencies(struct disb *disb, struct disb_task *task, struct text_span array,
                             struct reason *why)
{
    ssize_t count = count_elements(array);
    struct scan scan = scan_of(array);
    struct text_span text;

    if (scan_enter(&scan, '[') < 0 || count < 1 || count > AFTER_MAX)
        return fail(why, -EINVAL, "its load needs \"prev_task_ids\", an array of 1 to %d ids",
                    AFTER_MAX);
    while (scan_element(&scan) > 0 && scan_value(&scan, &text) == 0) {
        char id[sizeof(task->id)];
        size_t index = 0;

        scan_decode(text, id, sizeof(id));
        while (index < disb->task_count && strcmp(disb->tasks[index].id, id) != 0)
            index++;
        if (index == disb->task_count)
            return fail(why, -EINVAL, "it depends on %s, and there is no such task",
                        text_quote(id).text);
        disb->tasks[index].needed = true;
        task->needs[task->need_count++] = (uint16_t)index;
    }
    return 0;
}

static int read_load(struct disb *disb, struct disb_task *task, struct text_span load,
                     struct reason *why)
{
    struct span_text type = span_text(scan_find(load, "type"));
    struct number priority;

    if (!load.text)
        return fail(why, -EINVAL, "it has no \"load\"");
    while (task->load < ARRAY_SIZE(load_names) &&
           strcasecmp(type.text, load_names[task->load]) != 0)
        task->load++;
    switch (task->load) {
    case LOAD_PERIODIC:
    case LOAD_POISSON:
        number_read(scan_find(load, "priority"), 1, &priority);
        task->staggered = task->load == LOAD_PERIODIC && priority.value <= 0;
        return read_amount(scan_find(load, "frequency"), "frequency", 1000000, &task->microhertz,
                           why);
    case LOAD_CONTINUOUS:
        return 0;
    case LOAD_TRACE:
        return read_arrivals(task, scan_find(load, "trace"), why);
    case LOAD_DEPENDENT:
        return read_dependencies(disb, task, scan_find(load, "prev_task_ids"), why);
    }
    return fail(why, -EINVAL,
                "its load's \"type\" is %s, not periodic, poisson, continuous, trace or dependent",
                text_quote(type.text).text);
}

static void read_names(struct disb_task *task, struct text_span object)
{
    struct text_span client = scan_find(object, "client"), model = scan_find(client, "model_name");
    const struct text_span names[] = {
        scan_find(object, "id"), scan_find(client, "name"), model, { "task", 4 }
    };

    scan_decode(model, task->model, sizeof(task->model));
    for (size_t i = 0; i < ARRAY_SIZE(names) && !task->id[0]; i++)
        scan_decode(names[i], task->id, sizeof(task->id));
}

int disb_read_tasks(struct disb *disb, struct conversion *conversion, struct text_span tasks,
                    struct reason *why)
{
    struct text_span objects[IMPORT_QUEUES_MAX];
    ssize_t count = count_elements(tasks);
    struct scan scan = scan_of(tasks);

    if (scan_enter(&scan, '[') < 0 || count < 0 || count > IMPORT_QUEUES_MAX)
        return fail_at(&conversion->input, tasks.text, why, -EINVAL,
                       "\"tasks\" must be an array of at most %d", IMPORT_QUEUES_MAX);
    *disb = (struct disb){ conversion, .tasks = calloc((size_t)count + 1, sizeof(*disb->tasks)) };
    if (!disb->tasks)
        return fail_no_memory(why);
    while (scan_element(&scan) > 0 && scan_value(&scan, &objects[disb->task_count]) == 0) {
        read_names(&disb->tasks[disb->task_count], objects[disb->task_count]);
        disb->task_count++;
    }
    for (size_t i = 0; i < disb->task_count; i++) {
        int r = read_load(disb, &disb->tasks[i], load_of(objects[i]), why);

        if (r < 0) {
            reason_prefix(why, "task %s", text_quote(disb->tasks[i].id).text);
            input_locate(&conversion->input, objects[i].text, why);
            return r;
        }
    }
    return 0;
}

void disb_free(struct disb *disb)
{
    for (size_t i = 0; i < disb->task_count; i++)
        free(disb->tasks[i].arrivals_ns);
    free(disb->tasks);
}
