#include "daemon/hosted/kernel_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum {
    KERNELS_MAX = 1 << 17
};

static int make_room(struct kernel_table *table)
{
    size_t capacity = MAX(2 * table->capacity, 8);
    void *kernels;

    if (table->count < table->capacity)
        return 0;
    kernels = reallocarray((void *)table->kernels, capacity, sizeof(struct known_kernel *));
    if (!kernels)
        return -ENOMEM;
    table->kernels = kernels;
    table->capacity = capacity;
    return 0;
}

static bool parameters_fit(const struct kernel *kernel)
{
    for (size_t i = 0; i < kernel->parameter_count; i++)
        if (!range_fits(kernel->parameters[i].offset, kernel->parameters[i].size,
                        kernel->argument_bytes))
            return false;
    return true;
}

int kernel_table_add(struct kernel_table *table, const struct report *report, size_t size,
                     struct reason *why)
{
    size_t tail = size - sizeof(*report);
    size_t parameter_bytes = report->kernel.parameter_count * sizeof(struct parameter);
    size_t bytes = sizeof(struct known_kernel) + tail + 1;
    struct known_kernel *known;

    if (parameter_bytes > tail)
        return -EPROTO;
    if (table->count == KERNELS_MAX)
        return fail(why, -E2BIG, "a module has at most %d kernels", KERNELS_MAX);
    known = make_room(table) < 0 ? NULL : calloc(1, bytes);
    if (!known)
        return fail_no_memory(why);
    memcpy(known->parameters, report + 1, tail);
    known->index = (uint32_t)table->count;
    known->kernel = report->kernel;
    known->kernel.name = (const char *)known->parameters + parameter_bytes;
    known->kernel.parameters = known->parameters;
    known->kernel.function = NULL;
    if (!parameters_fit(&known->kernel) || known->kernel.max_threads == 0) {
        free(known);
        return -EPROTO;
    }
    table->kernels[table->count++] = known;
    table->bytes += bytes;
    return 0;
}

static int compare_name(const void *name, const void *slot)
{
    return strcmp(name, (*(struct known_kernel *const *)slot)->kernel.name);
}

static int compare_kernels(const void *a, const void *b)
{
    return compare_name((*(struct known_kernel *const *)a)->kernel.name, b);
}

void kernel_table_sort(struct kernel_table *table)
{
    if (table->count)
        qsort((void *)table->kernels, table->count, sizeof(struct known_kernel *), compare_kernels);
}

int kernel_table_find(const struct kernel_table *table, const char *name,
                      const struct known_kernel **kernel, struct reason *why)
{
    struct guess guess = { .word = name };
    struct known_kernel *const *slot = NULL;

    if (strnlen(name, KERNEL_NAME_MAX + 1) > KERNEL_NAME_MAX)
        return fail(why, -ENAMETOOLONG, "a kernel's name takes at most %d bytes", KERNEL_NAME_MAX);
    if (table->count)
        slot = bsearch(name, (const void *)table->kernels, table->count,
                       sizeof(struct known_kernel *), compare_name);
    if (slot) {
        *kernel = *slot;
        return 0;
    }
    for (size_t i = 0; i < MIN(table->count, 256); i++)
        guess_consider(&guess, table->kernels[i]->kernel.name);
    if (guess.best)
        return fail(why, -ENOENT, "the module has no kernel %s; did you mean %s?",
                    text_quote(name).text, text_quote(guess.best).text);
    return fail(why, -ENOENT, "the module has no kernel %s", text_quote(name).text);
}

void kernel_table_clear(struct kernel_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->kernels[i]);
    free((void *)table->kernels);
    *table = (struct kernel_table){ 0 };
}
