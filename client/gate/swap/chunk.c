#include "client/gate/swap/chunk.h"

#include <sys/mman.h>
#include <unistd.h>

/* Each thread has its own stream of this name, so the copies of a move overlap. */
#define STREAM_PER_THREAD ((void *)2)

/* Device memory */

static CUresult set_access(const struct swap_gpu *gpu, CUdeviceptr address, size_t bytes,
                           int device, unsigned flags)
{
    const struct cuda_access access = { { CU_MEM_LOCATION_TYPE_DEVICE, device }, flags };

    return gpu->account->vendor->set_access(address, bytes, &access, 1);
}

CUresult chunk_allow_access(const struct swap_gpu *gpu, CUdeviceptr address, size_t bytes,
                            int device)
{
    return set_access(gpu, address, bytes, device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

static CUresult map(const struct chunk *chunk, struct chunk_view *view)
{
    const struct memory_account *account = chunk->gpu->account;
    CUresult result = view->mapped
                          ? CUDA_SUCCESS
                          : account->vendor->map(view->address, view->bytes, 0, chunk->handle, 0);

    view->mapped = result == CUDA_SUCCESS;
    if (!view->mapped || !view->access)
        return result;
    return set_access(chunk->gpu, view->address, view->bytes, account->device, view->access);
}

/* Unmaps and releases the memory. After a failure, attach() puts back only what is missing. */
static CUresult detach(struct chunk *chunk)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;
    CUresult result = CUDA_SUCCESS;

    list_for_each (view, &chunk->views, struct chunk_view, link) {
        result = view->mapped ? vendor->unmap(view->address, view->bytes) : CUDA_SUCCESS;
        if (result != CUDA_SUCCESS)
            return result;
        view->mapped = false;
    }
    if (chunk->has_handle)
        result = vendor->release(chunk->handle);
    chunk->has_handle = result != CUDA_SUCCESS;
    return result;
}

static CUresult attach(struct chunk *chunk)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;
    CUresult result = chunk->has_handle
                          ? CUDA_SUCCESS
                          : vendor->create(&chunk->handle, chunk->bytes, &chunk->properties, 0);

    chunk->has_handle = result == CUDA_SUCCESS;
    list_for_each (view, &chunk->views, struct chunk_view, link)
        if (result == CUDA_SUCCESS)
            result = map(chunk, view);
    if (result != CUDA_SUCCESS)
        detach(chunk);
    return result;
}

CUresult chunk_create(struct chunk *chunk)
{
    CUresult result;

    chunk->home_view = (struct chunk_view){ .address = chunk->home,
                                            .bytes = chunk->bytes,
                                            .access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    list_init(&chunk->views);
    list_append(&chunk->views, &chunk->home_view.link);
    result = attach(chunk);
    if (result != CUDA_SUCCESS)
        return result;
    list_append(&chunk->gpu->chunks, &chunk->link);
    chunk->gpu->bytes += chunk->bytes;
    return CUDA_SUCCESS;
}

void chunk_destroy(struct chunk *chunk)
{
    struct swap_gpu *gpu = chunk->gpu;

    if (chunk->swapped)
        account_set_swapped(gpu->account, gpu->swapped_bytes -= chunk->bytes);
    detach(chunk);
    if (chunk->host) {
        /*
         * The program may free memory from a thread that has another context, or none, and while
         * a graph is being captured.
         */
        struct context_use use =
            vendor_use_context(gpu->account->vendor, gpu->account->first_context);

        chunk_drop_host(chunk);
        vendor_leave_context(use);
    }
    list_remove(&chunk->link);
    gpu->bytes -= chunk->bytes;
}

/* Host memory */

/*
 * cuMemHostAlloc() makes under 3 GB/s however many threads call it. Huge pages that each thread
 * faults in for itself, and that are then registered, come eight times as fast.
 */
void *host_buffer_new(size_t bytes)
{
    volatile char *buffer =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const size_t page = (size_t)getpagesize();

    if (buffer == MAP_FAILED)
        return NULL;
    madvise((void *)buffer, bytes, MADV_HUGEPAGE);
    madvise((void *)buffer, bytes, MADV_DONTFORK);
    for (size_t offset = 0; offset < bytes; offset += page)
        buffer[offset] = 0;
    return (void *)buffer;
}

void host_buffer_free(void *buffer, size_t bytes)
{
    munmap(buffer, bytes);
}

/* A buffer that cannot be registered, or whose context has gone, works too, but slowly. */
void chunk_adopt_host(struct chunk *chunk, void *buffer)
{
    chunk->gpu->account->vendor->register_host(buffer, chunk->bytes, 0);
    chunk->host = buffer;
    chunk->gpu->host_bytes += chunk->bytes;
}

void chunk_drop_host(struct chunk *chunk)
{
    chunk->gpu->account->vendor->unregister_host(chunk->host);
    host_buffer_free(chunk->host, chunk->bytes);
    chunk->host = NULL;
    chunk->gpu->host_bytes -= chunk->bytes;
}

/* Moving */

static CUresult finish_copy(const struct chunk *chunk, CUresult started)
{
    return started == CUDA_SUCCESS ? chunk->gpu->account->vendor->synchronize(STREAM_PER_THREAD)
                                   : started;
}

CUresult chunk_move_out(struct chunk *chunk)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;
    void *buffer = chunk->host ? chunk->host : host_buffer_new(chunk->bytes);
    CUresult result;

    if (!buffer)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!chunk->host)
        chunk_adopt_host(chunk, buffer);
    result = finish_copy(
        chunk, vendor->copy_to_host(buffer, chunk->home, chunk->bytes, STREAM_PER_THREAD));
    if (result != CUDA_SUCCESS)
        return result;
    result = detach(chunk);
    if (result != CUDA_SUCCESS && attach(chunk) == CUDA_SUCCESS)
        return result; /* the driver has kept the memory, and so its contents */
    chunk->swapped = true;
    chunk->gpu->swapped_bytes += chunk->bytes;
    return result;
}

CUresult chunk_move_in(struct chunk *chunk)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;
    CUresult result = attach(chunk);

    if (result != CUDA_SUCCESS)
        return result;
    result = finish_copy(
        chunk, vendor->copy_to_device(chunk->home, chunk->host, chunk->bytes, STREAM_PER_THREAD));
    if (result != CUDA_SUCCESS) {
        detach(chunk);
        return result;
    }
    chunk->swapped = false;
    chunk->gpu->swapped_bytes -= chunk->bytes;
    return CUDA_SUCCESS;
}
