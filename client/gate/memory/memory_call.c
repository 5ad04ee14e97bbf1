#include "client/gate/memory/memory_call.h"

#include "client/gate/hook.h"
#include "client/gate/memory/implicit.h"
#include "client/gate/memory/pools.h"

static void leave_account(struct memory_call *call)
{
    if (!call->account)
        return;
    memory_lock();
    call->account->calls--;
    memory_unlock();
}

bool memory_call_begin(struct hooked_call *hooked)
{
    struct memory_call *call = container_of(hooked->extension, struct memory_call, extension);
    struct hooked_library *library = hooked->hook->library;

    call->hooked = hooked;
    call->account = NULL; /* the call may be a repetition */
    call->allocation = NULL;
    call->vendor = vendor_of(library);
    if (library->runtime && !call->vendor)
        hooked->extension = NULL;
    if (!hooked->extension || !call->steps->before || call->steps->before(call))
        return true;
    leave_account(call);
    return false;
}

void memory_call_end(struct hooked_call *hooked)
{
    struct memory_call *call = container_of(hooked->extension, struct memory_call, extension);

    if (call->steps->after)
        call->steps->after(call);
    leave_account(call);
}

void memory_call_use_account(struct memory_call *call, struct memory_account *account)
{
    if (call->account)
        return;
    call->account = call->wanted_from = account;
    account->calls++;
    account->changes++;
}

struct memory_account *memory_call_find_account(struct memory_call *call)
{
    int device =
        call->device == CURRENT_DEVICE ? vendor_current_device(call->vendor) : call->device;
    struct memory_account *account = account_of_device(call->vendor, device);

    if (!account)
        return NULL;
    memory_lock();
    memory_call_use_account(call, account);
    memory_unlock();
    return account;
}

static bool charge(struct memory_account *account, uint64_t bytes)
{
    bool fits;

    memory_lock();
    fits = account_charge(account, bytes);
    memory_unlock();
    return fits;
}

/* The driver, too, takes idle memory from the pools before it says that it has none. */
bool memory_call_charge(struct memory_call *call, uint64_t bytes)
{
    if (bytes == 0)
        return true;
    call->wanted_bytes = bytes;
    implicit_refresh(call);
    if (charge(call->account, bytes))
        return true;
    pools_release_idle(call->account);
    implicit_measure(call);
    return charge(call->account, bytes) || memory_call_refuse(call, bytes);
}

bool memory_call_refuse(struct memory_call *call, uint64_t bytes)
{
    memory_lock();
    account_report_refusal(call->account, bytes);
    memory_unlock();
    call->over_limit = true;
    if (call->out)
        memset(call->out, 0, sizeof(uint64_t));
    call->hooked->result = vendor_out_of_memory(call->vendor);
    return false;
}
