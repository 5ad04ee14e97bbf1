#include "client/gate/swap/unmovable.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/gate/cancellation.h"
#include "client/gate/hook.h"
#include "client/gate/loaded_object.h"
#include "client/gate/swap/barrier.h"

#define UNKNOWN_FUNCTION "it uses %s, which the gate does not know"

struct prefix_rule {
    const char *prefix, *reason;
};

/* These register device memory with peers, and can hang if that memory is mapped anew. */
static const struct prefix_rule libraries[] = {
    { "libnccl", "it uses NCCL" },
    { "libnvshmem", "it uses NVSHMEM" },
};

/* Another device can reach the memory through these, with no call to CUDA. */
static const struct prefix_rule device_files[] = {
    { "/dev/infiniband/", "it uses RDMA" },
    { "/dev/gdrdrv", "it uses GDRCopy" },
    { "/dev/nvidia-fs", "it uses GPUDirect Storage" },
};

static _Atomic(const char *) first_reason;

void unmovable_note(const char *format, ...)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    static struct reason text;
    va_list args;

    if (atomic_flag_test_and_set(&noted))
        return;
    va_start(args, format);
    vsnprintf(text.text, sizeof(text.text), format, args);
    va_end(args);
    first_reason = text.text;
}

const char *unmovable_reason(void)
{
    return first_reason;
}

/* The gate waits for one context on each GPU, so it would not see the work of a second. */
const char *unmovable_obstacle(const struct swap_gpu *gpu)
{
    if (first_reason)
        return first_reason;
    if (gpu->exported)
        return "it shares memory with another process";
    list_for_each (account, &memory_accounts, struct memory_account, link)
        if (account->contexts > (account->first_context != NULL))
            return "it has several contexts on one GPU";
    return gpu->account->first_context ? NULL : "it has no context";
}

static void apply(const struct prefix_rule *rules, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(name, rules[i].prefix, strlen(rules[i].prefix)) == 0)
            unmovable_note("%s", rules[i].reason);
}

/* Frameworks load these libraries in any case, but a library finds the driver only when in use. */
void unmovable_note_caller(const void *caller)
{
    const struct link_map *object = loaded_object_at(caller);

    if (object)
        apply(libraries, ARRAY_SIZE(libraries), basename(object->l_name));
}

void unmovable_check_devices(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    int folder;

    if (!descriptors)
        return;
    folder = dirfd(descriptors);
    for (const struct dirent *entry; folder >= 0 && (entry = readdir(descriptors));) {
        char target[64] = "";

        if (readlinkat(folder, entry->d_name, target, sizeof(target) - 1) > 0)
            apply(device_files, ARRAY_SIZE(device_files), target);
    }
    closedir(descriptors);
}

/* Entry points that the gate does not know, and that the program was linked to */

static void list_if_cuda(const char *symbol, void *names)
{
    if (is_cuda_name(symbol))
        fwrite(symbol, 1, strlen(symbol) + 1, names);
}

/* The names are checked afterwards, since the loader's lock is held while they are listed. */
void unmovable_check_imports(void)
{
    static _Atomic uint64_t checked_loads;
    uint64_t loads = loaded_objects_count_loads();
    char *names = NULL;
    size_t bytes = 0;
    FILE *list = loads == checked_loads ? NULL : open_memstream(&names, &bytes);

    if (!list)
        return;
    loaded_objects_visit_imports(list_if_cuda, list);
    fclose(list);
    for (size_t at = 0; at < bytes; at += strlen(names + at) + 1)
        if (library_symbol(&cuda_library, names + at) && !cuda_library.knows(names + at))
            unmovable_note(UNKNOWN_FUNCTION, names + at);
    free(names);
    checked_loads = loads;
}

/*
 * Entry points that the gate does not know, and that the program looks up
 *
 * A runtime looks up every entry point at its start, so only a call says that one is in use. The
 * program gets a stub that notes the call. The stub does not know the parameters, and passes on the
 * registers and the stack words that any driver function could take.
 */

/* clang-format off */
#define EIGHT(X, name) X(name##0), X(name##1), X(name##2), X(name##3), \
                       X(name##4), X(name##5), X(name##6), X(name##7)
#define WORD(name) uintptr_t name
#define REAL(name) double name
#define NAME(name) name
#define ANY_PARAMETERS EIGHT(WORD, a), EIGHT(WORD, b), EIGHT(WORD, c), EIGHT(REAL, x)
#define ANY_ARGUMENTS EIGHT(NAME, a), EIGHT(NAME, b), EIGHT(NAME, c), EIGHT(NAME, x)

/* The stubs are numbered in octal. */
#define EIGHT_STUBS(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR_STUBS(X, n) \
    EIGHT_STUBS(X, n##0) EIGHT_STUBS(X, n##1) EIGHT_STUBS(X, n##2) EIGHT_STUBS(X, n##3) \
    EIGHT_STUBS(X, n##4) EIGHT_STUBS(X, n##5) EIGHT_STUBS(X, n##6) EIGHT_STUBS(X, n##7)
#define STUBS(X) SIXTY_FOUR_STUBS(X, 00) SIXTY_FOUR_STUBS(X, 01)
/* clang-format on */

typedef CUresult any_function(ANY_PARAMETERS);

static struct unknown_function {
    _Atomic(void *) function;
    char name[64];
} unknown[128];

static __attribute__((noinline)) any_function *note_call(const struct unknown_function *called)
{
    if (!gate_entered) {
        int cancel_state = cancellation_defer();

        gate_entered = true;
        barrier_enter_waiting();
        unmovable_note(UNKNOWN_FUNCTION, called->name);
        barrier_leave_waiting();
        gate_entered = false;
        cancellation_restore(cancel_state);
    }
    return AS_FUNCTION(any_function *, called->function);
}

#define DEFINE_STUB(number)                                                                        \
    static CUresult stub_##number(ANY_PARAMETERS)                                                  \
    {                                                                                              \
        return note_call(&unknown[number])(ANY_ARGUMENTS);                                         \
    }
STUBS(DEFINE_STUB)

#define LIST_STUB(number) stub_##number,
static any_function *const stubs[ARRAY_SIZE(unknown)] = { STUBS(LIST_STUB) };

/* Each library in the program may have a runtime of its own, which looks the same function up. */
void *unmovable_wrap_unknown(const char *name, void *function)
{
    void *stub = NULL;

    memory_lock();
    for (size_t i = 0; i < ARRAY_SIZE(unknown) && !stub; i++) {
        if (!unknown[i].function) {
            snprintf(unknown[i].name, sizeof(unknown[i].name), "%s", name);
            unknown[i].function = function;
        }
        if (unknown[i].function == function)
            stub = __extension__(void *) stubs[i];
    }
    memory_unlock();
    if (!stub)
        unmovable_note(UNKNOWN_FUNCTION, name);
    return stub ? stub : function;
}
