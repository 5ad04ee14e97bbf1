#include "client/gate/hook.h"

#include <string.h>

#include "client/gate/settings.h"

struct hook *hook_find(struct hooked_library *library, const char *symbol)
{
    for (struct hook *const *hook = library->hooks; *hook; hook++)
        if (strcmp((*hook)->symbol, symbol) == 0)
            return *hook;
    return NULL;
}

void *hook_real(struct hook *hook)
{
    if (!hook->real)
        hook->real = library_next_symbol(hook->library, hook->symbol);
    return hook->real;
}

void *hook_substitute(struct hook *hook, void *address)
{
    if (address == hook_real(hook) || address == library_symbol(hook->library, hook->symbol))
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
