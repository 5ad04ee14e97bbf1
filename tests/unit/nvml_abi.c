/* Compares gpuarb's declarations of NVML with NVIDIA's. */
#include "tests/test.h"

#if __has_include(<nvml.h>)

/* Our constants are renamed while our header is read, because NVIDIA's have the same names. */
#define NVML_SUCCESS OUR_SUCCESS
#define NVML_ERROR_NOT_SUPPORTED OUR_NOT_SUPPORTED
#define NVML_ERROR_NOT_FOUND OUR_NOT_FOUND
#define NVML_ERROR_INSUFFICIENT_SIZE OUR_INSUFFICIENT_SIZE
#include "base/nvml_abi.h"
#undef NVML_SUCCESS
#undef NVML_ERROR_NOT_SUPPORTED
#undef NVML_ERROR_NOT_FOUND
#undef NVML_ERROR_INSUFFICIENT_SIZE

#include <nvml.h>

#define assert_same_member(our_type, ours, their_type, theirs)                                     \
    do {                                                                                           \
        assert_int_equal(offsetof(our_type, ours), offsetof(their_type, theirs));                  \
        assert_int_equal(sizeof((our_type){ 0 }.ours), sizeof((their_type){ 0 }.theirs));          \
    } while (0)

#define assert_same_in_process(ours, theirs)                                                       \
    assert_same_member(struct nvml_process, ours, nvmlProcessInfo_t, theirs)
#define assert_same_in_use(ours, theirs)                                                           \
    assert_same_member(struct nvml_use, ours, nvmlProcessUtilizationSample_t, theirs)

#define assert_type(function, ...)                                                                 \
    assert_true(__builtin_types_compatible_p(__typeof__(function), __VA_ARGS__))

TEST(declarations_match)
{
    typedef nvmlReturn_t lister(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *);

    assert_int_equal(OUR_SUCCESS, NVML_SUCCESS);
    assert_int_equal(OUR_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
    assert_int_equal(OUR_NOT_FOUND, NVML_ERROR_NOT_FOUND);
    assert_int_equal(OUR_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
    assert_int_equal(sizeof(nvmlReturn_t), sizeof(int));

    assert_int_equal(sizeof(struct nvml_process), sizeof(nvmlProcessInfo_t));
    assert_same_in_process(pid, pid);
    assert_same_in_process(used_bytes, usedGpuMemory);

    assert_int_equal(sizeof(struct nvml_use), sizeof(nvmlProcessUtilizationSample_t));
    assert_same_in_use(pid, pid);
    assert_same_in_use(at_us, timeStamp);
    assert_same_in_use(compute_percent, smUtil);
    assert_same_in_use(memory_percent, memUtil);
    assert_same_in_use(encoder_percent, encUtil);
    assert_same_in_use(decoder_percent, decUtil);

    assert_type(nvmlInit_v2, nvmlReturn_t(void));
    assert_type(nvmlErrorString, const char *(nvmlReturn_t));
    assert_type(nvmlDeviceGetHandleByUUID, nvmlReturn_t(const char *, nvmlDevice_t *));
    assert_type(nvmlDeviceGetCount_v2, nvmlReturn_t(unsigned *));
    assert_type(nvmlDeviceGetHandleByIndex_v2, nvmlReturn_t(unsigned, nvmlDevice_t *));
    assert_type(nvmlDeviceGetUUID, nvmlReturn_t(nvmlDevice_t, char *, unsigned));
    assert_type(nvmlDeviceGetMaxMigDeviceCount, nvmlReturn_t(nvmlDevice_t, unsigned *));
    assert_type(nvmlDeviceGetMigDeviceHandleByIndex,
                nvmlReturn_t(nvmlDevice_t, unsigned, nvmlDevice_t *));
    assert_type(nvmlDeviceGetComputeRunningProcesses_v3, lister);
    assert_type(nvmlDeviceGetGraphicsRunningProcesses_v3, lister);
    assert_type(nvmlDeviceGetMPSComputeRunningProcesses_v3, lister);
    assert_type(nvmlDeviceGetProcessUtilization,
                nvmlReturn_t(nvmlDevice_t, nvmlProcessUtilizationSample_t *, unsigned *,
                             unsigned long long));
}

#else

TEST(declarations_match)
{
    print_message("no nvml.h is installed\n");
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(declarations_match) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
