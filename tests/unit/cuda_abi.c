/* Compares gpuarb's declarations of the CUDA driver API with NVIDIA's. */
#if __has_include(<cuda.h>)
#define __CUDA_API_VERSION_INTERNAL /* NOLINT(bugprone-reserved-identifier): older forms too */
#include <cuda.h>
#include <cudaTypedefs.h>
#endif

#include "tests/test.h"

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12050

#include "base/cuda_abi.h"
#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "client/gate/memory/vendor.h"

#define CHECK_CONSTANT(name, value)                                                                \
    if ((name) != (value))                                                                         \
        fail_msg("%s is %d, not %d", #name, (int)(name), value);

TEST(constants_match)
{
    CUDA_RESULTS(CHECK_CONSTANT)
    CUDA_CONSTANTS(CHECK_CONSTANT)
    CUDA_MACRO_CONSTANTS(CHECK_CONSTANT)

    assert_int_equal(ALLOCATION_TYPE_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
    assert_int_equal(LOCATION_TYPE_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
    assert_int_equal(POOL_RESERVED_BYTES, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    assert_int_equal(GRAPH_RESERVED_BYTES, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
    assert_int_equal(GRAPH_NODE_ALLOCATES, CU_GRAPH_NODE_TYPE_MEM_ALLOC);

    /* The back end finds the attributes of Y and Z by adding to the attribute of X. */
    assert_int_equal(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + 2);
    assert_int_equal(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + 2);
}

#define assert_same_size(ours, theirs) assert_int_equal(sizeof(struct ours), sizeof(theirs))
#define assert_same_offset(ours, our_member, theirs, their_member)                                 \
    assert_int_equal(offsetof(struct ours, our_member), offsetof(theirs, their_member))

TEST(layouts_match)
{
    assert_same_size(cuda_uuid, CUuuid);

    assert_same_size(cuda_location, CUmemLocation);
    assert_same_offset(cuda_location, id, CUmemLocation, id);

    assert_same_size(cuda_allocation, CUmemAllocationProp);
    assert_same_offset(cuda_allocation, handle_types, CUmemAllocationProp, requestedHandleTypes);
    assert_same_offset(cuda_allocation, location, CUmemAllocationProp, location);
    assert_same_offset(cuda_allocation, flags, CUmemAllocationProp, allocFlags);

    assert_same_size(cuda_access, CUmemAccessDesc);
    assert_same_offset(cuda_access, flags, CUmemAccessDesc, flags);

    assert_same_size(cuda_pool_properties, CUmemPoolProps);
    assert_same_offset(cuda_pool_properties, location, CUmemPoolProps, location);
    assert_same_size(cuda_array_2d, CUDA_ARRAY_DESCRIPTOR);
    assert_same_offset(cuda_array_2d, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
    assert_same_size(cuda_array_3d, CUDA_ARRAY3D_DESCRIPTOR);
    assert_same_offset(cuda_array_3d, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);

    assert_same_size(cuda_resource, CUdevResource);
    assert_same_offset(cuda_resource, sm_count, CUdevResource, sm.smCount);

    assert_same_size(cuda_kernel_node, CUDA_KERNEL_NODE_PARAMS);
    assert_same_offset(cuda_kernel_node, grid, CUDA_KERNEL_NODE_PARAMS, gridDimX);
    assert_same_offset(cuda_kernel_node, block, CUDA_KERNEL_NODE_PARAMS, blockDimX);
    assert_same_offset(cuda_kernel_node, shared_bytes, CUDA_KERNEL_NODE_PARAMS, sharedMemBytes);
    assert_same_offset(cuda_kernel_node, parameters, CUDA_KERNEL_NODE_PARAMS, kernelParams);
    assert_same_offset(cuda_kernel_node, extra, CUDA_KERNEL_NODE_PARAMS, extra);
    assert_same_offset(cuda_kernel_node, kernel, CUDA_KERNEL_NODE_PARAMS, kern);
    assert_same_offset(cuda_kernel_node, context, CUDA_KERNEL_NODE_PARAMS, ctx);

    assert_same_size(cuda_launch_config, CUlaunchConfig);
    assert_same_offset(cuda_launch_config, block, CUlaunchConfig, blockDimX);
    assert_same_offset(cuda_launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes);
    assert_same_offset(cuda_launch_config, stream, CUlaunchConfig, hStream);

    assert_same_size(cuda_copy_2d, CUDA_MEMCPY2D);
    assert_same_offset(cuda_copy_2d, width_bytes, CUDA_MEMCPY2D, WidthInBytes);
    assert_same_size(cuda_copy_3d, CUDA_MEMCPY3D);
    assert_same_offset(cuda_copy_3d, width_bytes, CUDA_MEMCPY3D, WidthInBytes);
    assert_same_offset(cuda_copy_3d, width_bytes, CUDA_MEMCPY3D_PEER, WidthInBytes);
}

/* From here on, the struct names in our parameter lists refer to NVIDIA's structs. */
#define cuda_uuid CUuuid_st
#define cuda_allocation CUmemAllocationProp_st
#define cuda_access CUmemAccessDesc_st
#define cuda_resource CUdevResource_st
#define cuda_kernel_node CUDA_KERNEL_NODE_PARAMS_v2_st
#define cuda_edge CUgraphEdgeData_st

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters is part of a type. */
#define CHECK_SIGNATURE(name, suffix, parameters)                                                  \
    if (!__builtin_types_compatible_p(__typeof__(name##suffix), CUresult parameters))              \
        fail_msg("%s does not take %s", #name #suffix, #parameters);
/* NOLINTEND(bugprone-macro-parentheses) */

TEST(signatures_match){ CUDA_REQUIRED_FUNCTIONS(CHECK_SIGNATURE)
                            CUDA_HOSTING_FUNCTIONS(CHECK_SIGNATURE)
                                CUDA_OPTIONAL_FUNCTIONS(CHECK_SIGNATURE)
                                    CUDA_STREAM_FUNCTIONS(CHECK_SIGNATURE) }

#define cuda_launch_config CUlaunchConfig_st
#define cuda_copy_2d CUDA_MEMCPY2D_st
#define cuda_copy_3d CUDA_MEMCPY3D_st
#define cuda_copy_peer CUDA_MEMCPY3D_PEER_st
#define cuda_copy_attributes CUmemcpyAttributes_st
#define cuda_copy_operation CUDA_MEMCPY3D_BATCH_OP_st
#define cuda_launch CUDA_LAUNCH_PARAMS_st
#define cuda_pool_properties CUmemPoolProps_st
#define cuda_location CUmemLocation_st
#define cuda_array_2d CUDA_ARRAY_DESCRIPTOR_st
#define cuda_array_3d CUDA_ARRAY3D_DESCRIPTOR_st
#define cuda_allocation_node CUDA_MEM_ALLOC_NODE_PARAMS_v1_st
#define cuda_node CUgraphNodeParams_st
#define cuda_batch_node CUDA_BATCH_MEM_OP_NODE_PARAMS_v1_st
#define cuda_decompression CUmemDecompressParams_st
#define cuda_fill_node CUDA_MEMSET_NODE_PARAMS_st
#define cuda_instantiation CUDA_GRAPH_INSTANTIATE_PARAMS_st
#define cuda_ipc_handle CUipcMemHandle_st
#define cuda_resource_place CUDA_RESOURCE_DESC_st
#define cuda_resource_view CUDA_RESOURCE_VIEW_DESC_st
#define cuda_texture CUDA_TEXTURE_DESC_st
#define cuda_update_result CUgraphExecUpdateResultInfo_st
#define cuda_memory_operation CUstreamBatchMemOpParams_union
#define cuda_affinity CUexecAffinityParam_st
#define cuda_context_parameters CUctxCreateParams_st

/* NVIDIA's name for a function's type includes the version that introduced the function. */
#define CHECK_HOOK(symbol, name, since, per_thread, parameters, ...)                               \
    if (!__builtin_types_compatible_p(PFN_##name##_v##since, CUresult(*) parameters))              \
        fail_msg("%s does not take %s from version %d", #name, #parameters, since);

TEST(the_gates_hooks_match)
{
#if CUDA_VERSION >= 13020
    CUDA_HOOKS(CHECK_HOOK)
#elif CUDA_VERSION >= 13000
    CUDA_13_0_HOOKS(CHECK_HOOK)
#else
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_match),
        cmocka_unit_test(layouts_match),
        cmocka_unit_test(signatures_match),
        cmocka_unit_test(the_gates_hooks_match),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

TEST(declarations_match)
{
    print_message("no cuda.h of CUDA 12.5 or later is installed\n");
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(declarations_match) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
