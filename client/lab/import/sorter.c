#include "client/lab/import/sorter.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 64,
    READ_AHEAD_BYTES = 32 << 10,
};

struct sorted_run {
    struct heap_node node;
    const struct sorter *sorter;
    size_t next, end; /* the range of the run's records that have not been read yet */
    size_t at, filled;
    _Alignas(max_align_t) char ahead[READ_AHEAD_BYTES];
};

static const char *spill_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : P_tmpdir;
}

static int spill_failed(struct reason *why)
{
    return fail_errno(why, "cannot sort in %s ($TMPDIR chooses the place)", spill_folder());
}

static FILE *open_spill(void)
{
    char path[PATH_MAX];
    FILE *file;
    int fd;

    snprintf(path, sizeof(path), "%s/gpuarb-sort-XXXXXX", spill_folder());
    fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    unlink(path);
    file = fdopen(fd, "w");
    if (!file)
        close(fd);
    return file;
}

static int spill(struct sorter *sorter, struct reason *why)
{
    if (!sorter->spill)
        sorter->spill = open_spill();
    if (!sorter->spill)
        return spill_failed(why);
    qsort(sorter->records, sorter->count, sorter->record_size, sorter->compare);
    if (fwrite(sorter->records, sorter->record_size, sorter->count, sorter->spill) <
            sorter->count ||
        fflush(sorter->spill) != 0)
        return spill_failed(why);
    sorter->spilled += sorter->count;
    sorter->count = 0;
    return 0;
}

static int grow(struct sorter *sorter, struct reason *why)
{
    size_t capacity = MIN(MAX(2 * sorter->capacity, FIRST_CAPACITY), sorter->run_records);
    char *records = reallocarray(sorter->records, capacity, sorter->record_size);

    if (!records)
        return fail_no_memory(why);
    sorter->records = records;
    sorter->capacity = capacity;
    return 0;
}

int sorter_add(struct sorter *sorter, const void *record, struct reason *why)
{
    int r = 0;

    if (sorter->count == sorter->run_records)
        r = spill(sorter, why);
    else if (sorter->count == sorter->capacity)
        r = grow(sorter, why);
    if (r == 0)
        memcpy(sorter->records + sorter->count++ * sorter->record_size, record,
               sorter->record_size);
    return r;
}

static bool run_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct sorted_run *first = container_of(a, struct sorted_run, node);
    const struct sorted_run *second = container_of(b, struct sorted_run, node);

    return first->sorter->compare(first->ahead + first->at, second->ahead + second->at) < 0;
}

/* Refills the run's buffer if needed, and puts the run in the heap unless it is exhausted. */
static int push_run(struct sorter *sorter, struct sorted_run *run, struct reason *why)
{
    if (run->at == run->filled) {
        size_t count = MIN(READ_AHEAD_BYTES / sorter->record_size, run->end - run->next);

        if (count == 0)
            return 0;
        run->at = 0;
        run->filled = count * sorter->record_size;
        if (pread(fileno(sorter->spill), run->ahead, run->filled,
                  (off_t)(run->next * sorter->record_size)) != (ssize_t)run->filled)
            return spill_failed(why);
        run->next += count;
    }
    heap_push(&sorter->heap, &run->node);
    return 0;
}

static int begin_merge(struct sorter *sorter, struct reason *why)
{
    int r = spill(sorter, why);
    size_t run_count = divide_up(sorter->spilled, sorter->run_records);

    if (r < 0)
        return r;
    free(sorter->records);
    sorter->records = NULL;
    sorter->heap.before = run_before;
    sorter->runs = calloc(run_count, sizeof(*sorter->runs));
    if (!sorter->runs)
        return fail_no_memory(why);
    for (size_t i = 0; r == 0 && i < run_count; i++) {
        struct sorted_run *run = &sorter->runs[i];

        run->sorter = sorter;
        run->next = i * sorter->run_records;
        run->end = MIN(run->next + sorter->run_records, sorter->spilled);
        r = push_run(sorter, run, why);
    }
    return r;
}

int sorter_take(struct sorter *sorter, void *record, struct reason *why)
{
    struct sorted_run *run;
    int r = 0;

    if (!sorter->reading && sorter->spill)
        r = begin_merge(sorter, why);
    else if (!sorter->reading && sorter->count)
        qsort(sorter->records, sorter->count, sorter->record_size, sorter->compare);
    sorter->reading = true;
    if (r < 0)
        return r;
    if (sorter->taken < sorter->count) {
        memcpy(record, sorter->records + sorter->taken++ * sorter->record_size,
               sorter->record_size);
        return 1;
    }
    run = heap_first(&sorter->heap, struct sorted_run, node);
    if (!run)
        return 0;
    heap_remove(&sorter->heap, &run->node);
    memcpy(record, run->ahead + run->at, sorter->record_size);
    run->at += sorter->record_size;
    r = push_run(sorter, run, why);
    return r < 0 ? r : 1;
}

void sorter_free(struct sorter *sorter)
{
    if (sorter->spill)
        fclose(sorter->spill);
    free(sorter->records);
    free(sorter->runs);
    *sorter = (struct sorter){ 0 };
}
