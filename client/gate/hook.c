#include "client/gate/hook.h"

#include <string.h>

#include "client/gate/gate.h"
#include "client/gate/loaded_object.h"
#include "client/gate/settings.h"

struct hook *hook_find(struct hooked_library *library, const char *symbol)
{
    for (struct hook *const *hook = library->hooks; *hook; hook++)
        if (strcmp((*hook)->symbol, symbol) == 0)
            return *hook;
    return NULL;
}

/* Threads that race here all store the same addresses. */
__attribute__((noinline)) static void *resolve(struct hook *hook)
{
    bool bound = hook->library->bound;
    uint64_t generation = library_generation(hook->library);
    void *real;

    if (!hook->next || hook->generation != generation) {
        hook->own = library_symbol(hook->library, hook->symbol);
        hook->next = library_next_symbol(hook->library, hook->symbol);
        hook->generation = generation;
    }
    real = hook->chained ? hook->chained : hook->next;
    if (bound)
        hook->real = real;
    return real;
}

void *hook_real(struct hook *hook)
{
    void *real = hook->real;

    return real ? real : resolve(hook);
}

void *hook_nested(struct hook *hook)
{
    return hook->own ? hook->own : hook->next;
}

bool hook_is_at(const struct hook *hook, const void *address)
{
    return address == hook_wrapper(hook) || address == loaded_objects_stub_symbol(hook->symbol);
}

void hook_chain(struct hook *hook, void *function)
{
    if (hook_is_at(hook, function))
        return;
    hook->chained = function;
    resolve(hook);
}

void *hook_begin_look_up(struct hook *hook, bool *nested)
{
    void *real = hook_real(hook);

    *nested = gate_entered;
    if (!real)
        return NULL;
    gate_entered = true;
    return *nested ? hook_nested(hook) : real;
}

void hook_end_look_up(bool nested)
{
    gate_entered = nested;
}

void *hook_substitute(struct hook *hook, void *address)
{
    if (address == hook_real(hook) || address == hook->next || address == hook->own)
        return hook_wrapper(hook);
    return address;
}

void hook_bypassed(struct hook *hook, const char *how)
{
    struct reason why;

    reason_set(&why, "the gate does not know %s %s", hook->name, how);
    if (gate_settings()->strict)
        gate_fatal(&why);
    if (hook->unpaced++ == 0)
        gate_log("%s; its calls will go unpaced", why.text);
}
