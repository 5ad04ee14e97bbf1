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

static struct chunk_view home_view(const struct chunk *chunk)
{
    return (struct chunk_view){ .address = chunk->home,
                                .bytes = chunk->bytes,
                                .access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
}

static CUresult map(const struct chunk *chunk, const struct chunk_view *view)
{
    const struct memory_account *account = chunk->gpu->account;
    CUresult result = account->vendor->map(view->address, view->bytes, 0, chunk->handle, 0);

    if (result != CUDA_SUCCESS || !view->access)
        return result;
    result = set_access(chunk->gpu, view->address, view->bytes, account->device, view->access);
    if (result != CUDA_SUCCESS)
        account->vendor->unmap(view->address, view->bytes);
    return result;
}

/* Unmaps the views that come before `end`, and then the home, and releases the memory. */
static void detach_up_to(struct chunk *chunk, const struct chunk_view *end)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;

    list_for_each (view, &chunk->views, struct chunk_view, link) {
        if (view == end)
            break;
        vendor->unmap(view->address, view->bytes);
    }
    vendor->unmap(chunk->home, chunk->bytes);
    vendor->release(chunk->handle);
}

static CUresult attach(struct chunk *chunk)
{
    const struct memory_vendor *vendor = chunk->gpu->account->vendor;
    const struct chunk_view home = home_view(chunk);
    CUresult result = vendor->create(&chunk->handle, chunk->bytes, &chunk->properties, 0);

    if (result != CUDA_SUCCESS)
        return result;
    result = map(chunk, &home);
    if (result != CUDA_SUCCESS) {
        vendor->release(chunk->handle);
        return result;
    }
    list_for_each (view, &chunk->views, struct chunk_view, link) {
        result = map(chunk, view);
        if (result != CUDA_SUCCESS) {
            detach_up_to(chunk, view);
            break;
        }
    }
    return result;
}

CUresult chunk_create(struct chunk *chunk)
{
    CUresult result;

    list_init(&chunk->views);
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
    const struct memory_vendor *vendor = gpu->account->vendor;
    void *popped;

    if (chunk->swapped)
        account_set_swapped(gpu->account, gpu->swapped_bytes -= chunk->bytes);
    else
        detach_up_to(chunk, NULL);
    if (chunk->host) {
        /* The program may free memory from a thread that has another context, or none. */
        void *context = gpu->account->first_context;
        bool pushed = context && vendor->push_context(context) == CUDA_SUCCESS;

        chunk_drop_host(chunk);
        if (pushed)
            vendor->pop_context(&popped);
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
    detach_up_to(chunk, NULL);
    chunk->swapped = true;
    chunk->gpu->swapped_bytes += chunk->bytes;
    return CUDA_SUCCESS;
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
        detach_up_to(chunk, NULL);
        return result;
    }
    chunk->swapped = false;
    chunk->gpu->swapped_bytes -= chunk->bytes;
    return CUDA_SUCCESS;
}
