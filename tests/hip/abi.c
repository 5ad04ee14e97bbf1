/* Checks the declarations in base/hip_abi.h against AMD's own headers. */
#include "base/hip_abi.h"
#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/hip_hooks.h"
#include "client/gate/memory/vendor.h"
#include "tests/test.h"

#define __HIP_PLATFORM_AMD__ /* NOLINT(bugprone-reserved-identifier): AMD's name */
#include <hip/hip_runtime_api.h>

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipDeviceProp_t
#undef hipGetDeviceProperties
#define hipDeviceProp_t hipDeviceProp_tR0000
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties,
                                  int device); /* exported, undeclared */
#endif

#define assert_size(ours, theirs) assert_int_equal(sizeof(struct ours), sizeof(theirs))
#define assert_member(ours, our_member, theirs, their_member)                                      \
    do {                                                                                           \
        assert_int_equal(offsetof(struct ours, our_member), offsetof(theirs, their_member));       \
        assert_int_equal(sizeof(((struct ours *)0)->our_member),                                   \
                         sizeof(((theirs *)0)->their_member));                                     \
    } while (0)

TEST(constants_match)
{
    assert_int_equal(HIP_RELEASE(HIP_VERSION_MAJOR, HIP_VERSION_MINOR) + HIP_VERSION_PATCH,
                     HIP_VERSION);
    assert_int_equal(HIP_OK, hipSuccess);
    assert_int_equal(HIP_OUT_OF_MEMORY, hipErrorOutOfMemory);
    assert_int_equal(HIP_NOT_READY, hipErrorNotReady);
    assert_int_equal(HIP_SCHEDULE_BLOCKING_SYNC, hipDeviceScheduleBlockingSync);
    assert_int_equal(HIP_STREAM_NON_BLOCKING, hipStreamNonBlocking);
    assert_int_equal(HIP_EVENT_DISABLE_TIMING, hipEventDisableTiming);
    assert_int_equal(HIP_EVENT_RELEASE_TO_SYSTEM, hipEventReleaseToSystem);
    assert_int_equal(HIP_REGISTER_MAPPED, hipHostRegisterMapped);
    assert_int_equal(HIP_COPY_DEFAULT, hipMemcpyDefault);
    assert_int_equal(HIP_ALLOCATION_PINNED, hipMemAllocationTypePinned);
    assert_int_equal(HIP_HANDLE_POSIX_FD, hipMemHandleTypePosixFileDescriptor);
    assert_int_equal(HIP_LOCATION_DEVICE, hipMemLocationTypeDevice);
    assert_int_equal(HIP_ACCESS_READ_WRITE, hipMemAccessFlagsProtReadWrite);
    assert_true(HIP_EXTRA_POINTER == HIP_LAUNCH_PARAM_BUFFER_POINTER);
    assert_true(HIP_EXTRA_SIZE == HIP_LAUNCH_PARAM_BUFFER_SIZE);
    assert_true(HIP_EXTRA_END == HIP_LAUNCH_PARAM_END);
}

TEST(device_properties_match)
{
    assert_size(hip_properties, hipDeviceProp_t);
    assert_member(hip_properties, name, hipDeviceProp_t, name);
    assert_member(hip_properties, memory_bytes, hipDeviceProp_t, totalGlobalMem);
    assert_member(hip_properties, shared_bytes, hipDeviceProp_t, sharedMemPerBlock);
    assert_member(hip_properties, max_block, hipDeviceProp_t, maxThreadsDim);
    assert_member(hip_properties, max_grid, hipDeviceProp_t, maxGridSize);
    assert_member(hip_properties, multiprocessors, hipDeviceProp_t, multiProcessorCount);
    assert_member(hip_properties, pci_domain, hipDeviceProp_t, pciDomainID);
    assert_member(hip_properties, pci_bus, hipDeviceProp_t, pciBusID);
    assert_member(hip_properties, pci_device, hipDeviceProp_t, pciDeviceID);
    assert_member(hip_properties, target, hipDeviceProp_t, gcnArchName);
    assert_size(hip_uuid, hipUUID);
}

TEST(memory_structs_match)
{
    assert_size(hip_location, hipMemLocation);
    assert_member(hip_location, type, hipMemLocation, type);
    assert_member(hip_location, id, hipMemLocation, id);
    assert_size(cuda_copy_2d, hip_Memcpy2D);
    assert_member(cuda_copy_2d, width_bytes, hip_Memcpy2D, WidthInBytes);
    assert_size(hip_access, hipMemAccessDesc);
    assert_member(hip_access, location, hipMemAccessDesc, location);
    assert_member(hip_access, flags, hipMemAccessDesc, flags);
    assert_size(hip_pool_properties, hipMemPoolProps);
    assert_member(hip_pool_properties, type, hipMemPoolProps, allocType);
    assert_member(hip_pool_properties, location, hipMemPoolProps, location);
}

/* This is skipped with HIP 5's headers. Running HIP 6 over the stand-in then checks the same. */
TEST(what_only_hip_6_is_given_matches)
{
#if HIP_VERSION_MAJOR >= 6
    assert_int_equal(HIP_ATTRIBUTE_VIRTUAL_MEMORY,
                     hipDeviceAttributeVirtualMemoryManagementSupported);
    assert_size(hip_allocation_properties, hipMemAllocationProp);
    assert_member(hip_allocation_properties, type, hipMemAllocationProp, type);
    assert_member(hip_allocation_properties, handle_type, hipMemAllocationProp,
                  requestedHandleType);
    assert_member(hip_allocation_properties, location, hipMemAllocationProp, location);
#else
    skip();
#endif
}

/* These macros rename our structs to AMD's, so that the functions' types must match exactly. */
#define hip_properties hipDeviceProp_t
#define hip_uuid hipUUID_t
#define hip_pool_properties hipMemPoolProps
#define hip_allocation_properties hipMemAllocationProp
#define hip_access hipMemAccessDesc
#define hip_allocation hipMemGenericAllocationHandle_t
#define CHECK(name, parameters)                                                                    \
    if (!__builtin_types_compatible_p(__typeof__(name), hip_error parameters))                     \
        fail_msg("%s is declared differently", #name);

TEST(functions_match)
{
    assert_int_equal(sizeof(hip_allocation), sizeof(void *));
    HIP_FUNCTIONS(CHECK)
    assert_true(__builtin_types_compatible_p(__typeof__(&hipGetErrorName),
                                             __typeof__(hip.hipGetErrorName)));
}

#define hip_dim3 dim3
#define hip_extent hipExtent
#define hip_pitched hipPitchedPtr
#define cuda_copy_2d hip_Memcpy2D
#define CHECK_HOOK(symbol, name, since, per_thread, parameters, ...) CHECK(name, parameters)

/* HIP 7 made the source of these const. Otherwise they are declared like the device's copies. */
#if HIP_VERSION_MAJOR >= 7
#define hipMemcpyHtoD hipMemcpyDtoD
#define hipMemcpyHtoDAsync hipMemcpyDtoDAsync
#endif

TEST(the_gates_functions_match)
{
    assert_int_equal(POOL_RESERVED_BYTES, hipMemPoolAttrReservedMemCurrent);
    assert_int_equal(RESULT_OUT_OF_MEMORY, hipErrorOutOfMemory);
    assert_int_equal(sizeof(dim3), 3 * sizeof(uint32_t));
    HIP_STREAM_FUNCTIONS(CHECK)
    HIP_COMMON_HOOKS(CHECK_HOOK)
#if HIP_VERSION_MAJOR >= 7
    HIP_SHAPED_HOOKS(CHECK_HOOK)
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_match),      cmocka_unit_test(device_properties_match),
        cmocka_unit_test(memory_structs_match), cmocka_unit_test(what_only_hip_6_is_given_matches),
        cmocka_unit_test(functions_match),      cmocka_unit_test(the_gates_functions_match),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
