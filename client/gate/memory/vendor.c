#include "client/gate/memory/vendor.h"

#include "client/gate/hook.h"
#include "client/gate/memory/account.h"

static unsigned not_supported(void)
{
    return RESULT_NOT_SUPPORTED;
}

static void (*find(struct hooked_library *library, const char *symbol))(void)
{
    void *address = symbol ? library_next_symbol(library, symbol) : NULL;

    return address ? AS_FUNCTION(void (*)(void), address) : (void (*)(void))not_supported;
}

static struct memory_vendor bind_functions(struct hooked_library *library)
{
    const bool is_cuda = library == &cuda_library;
    struct memory_vendor vendor = { .runtime = library->runtime, .is_cuda = is_cuda };

#define BIND(member, cuda, hip, parameters)                                                        \
    vendor.member = (__typeof__(vendor.member))find(library, is_cuda ? (cuda) : (hip));
    MEMORY_FUNCTIONS(BIND)
    return vendor;
}

const struct memory_vendor *vendor_of(struct hooked_library *library)
{
    static struct memory_vendor vendors[2];
    static atomic_bool ready[ARRAY_SIZE(vendors)];
    const size_t index = library == &cuda_library;
    struct memory_vendor bound;

    if (!library->runtime || !library_bind_if_working(library))
        return NULL;
    if (ready[index])
        return &vendors[index];
    bound = bind_functions(library);
    memory_lock();
    if (!ready[index])
        vendors[index] = bound;
    ready[index] = true;
    memory_unlock();
    return &vendors[index];
}

bool vendor_identify(const struct memory_vendor *vendor, int device, char uuid[UUID_BYTES])
{
    const struct gpu_stream on_device = { vendor->runtime, .context = (void *)(intptr_t)device };
    struct cuda_uuid bytes;
    struct reason unused;

    if (!vendor->is_cuda)
        return vendor->runtime->identify(&on_device, uuid, &unused) == 0;
    if (vendor->get_uuid(&bytes, device) != CUDA_SUCCESS)
        return false;
    cuda_uuid_format(&bytes, uuid, UUID_BYTES);
    return true;
}

int vendor_current_device(const struct memory_vendor *vendor)
{
    int device;

    return vendor->current_device(&device) == 0 ? device : -1;
}

int vendor_device_of(const struct memory_vendor *vendor, void *context)
{
    void *current = NULL;
    int device;

    if (!vendor->is_cuda)
        return (int)(intptr_t)context;
    vendor->current_context(&current);
    if (current == context)
        return vendor_current_device(vendor);
    if (vendor->push_context(context) != CUDA_SUCCESS)
        return -1;
    device = vendor_current_device(vendor);
    vendor->pop_context(&current);
    return device;
}

/* Only a call that really fails can set the error that hipGetLastError() returns. */
unsigned vendor_out_of_memory(const struct memory_vendor *vendor)
{
    uint64_t unused;

    if (!vendor->is_cuda)
        vendor->allocate(&unused, SIZE_MAX / 2);
    return RESULT_OUT_OF_MEMORY;
}

unsigned vendor_relax_capture(const struct memory_vendor *vendor)
{
    unsigned mode = CAPTURE_MODE_RELAXED;

    vendor->exchange_capture_mode(&mode);
    return mode;
}

void vendor_restore_capture(const struct memory_vendor *vendor, unsigned mode)
{
    vendor->exchange_capture_mode(&mode);
}

struct context_use vendor_use_context(const struct memory_vendor *vendor, void *context)
{
    bool is_current = context && vendor->push_context(context) == CUDA_SUCCESS;

    return (struct context_use){ vendor, is_current, vendor_relax_capture(vendor) };
}

void vendor_leave_context(struct context_use use)
{
    void *popped;

    vendor_restore_capture(use.vendor, use.capture_mode);
    if (use.is_current)
        use.vendor->pop_context(&popped);
}
