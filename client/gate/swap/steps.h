/*
 * The steps for the rows of cuda_memory_hooks.h and cuda_swap_hooks.h. Each does what its namesake
 * in memory_call.h does, if it has one, and stands in for the driver where the memory is movable.
 */
#pragma once

#include "client/gate/library.h"
#include "client/gate/memory/memory_call.h"

/* linear.c */
extern const struct memory_steps linear_allocate;      /* as memory_allocate */
extern const struct memory_steps linear_free;          /* as memory_free */
extern const struct memory_steps linear_find_range;    /* address, out, total */
extern const struct memory_steps linear_describe;      /* address, attributes, rows of them, out */
extern const struct memory_steps linear_set_attribute; /* address, object (the attribute) */
extern const struct memory_steps linear_export;        /* address */
extern const struct memory_steps linear_share;         /* object (a peer's context) */
extern const struct memory_steps linear_register;

/* virtual.c */
extern const struct memory_steps
    virtual_create; /* as memory_allocate; properties, object (flags) */
extern const struct memory_steps virtual_release;    /* as memory_free */
extern const struct memory_steps virtual_map;        /* as memory_map */
extern const struct memory_steps virtual_unmap;      /* as memory_unmap */
extern const struct memory_steps virtual_retain;     /* as memory_retain */
extern const struct memory_steps virtual_set_access; /* address, bytes, accesses, rows of them */
extern const struct memory_steps virtual_export;     /* object */

/* Returns the driver's handle for one of the program's. The memory must be on the GPU. */
CUmemGenericAllocationHandle virtual_driver_handle(CUmemGenericAllocationHandle handle);

/* Marks a call that reads device memory or its mappings, though it is no launch or copy. */
static inline struct hooked_call touching(struct hooked_call call)
{
    call.touches_memory = true;
    return call;
}

#define PASS_CALL plain_call(CALL_PASS, NULL)
#define TOUCH_CALL touching(PASS_CALL)

/* For steps that do nothing in a program that is not swappable. */
#define SWAP_CALL(...) (cuda_library.guard ? touching(MEMORY_CALL(__VA_ARGS__)) : PASS_CALL)

/* Ends a call that the gate has made in the driver's place. Returns false, for a `before` step. */
static inline bool answer_call(struct memory_call *call, CUresult result)
{
    call->hooked->result = result;
    call->steps->after(call);
    return false;
}
