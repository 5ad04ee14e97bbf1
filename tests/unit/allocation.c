/* What the device plugin asks the kubelet for, on GPUs that `make check-kubernetes` does not have.
 */
#include "client/kubernetes/allocation.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/folder.h"
#include "tests/test.h"

static char folder[] = "/tmp/gpuarb-test-XXXXXX";
static struct arena arena;
static struct reason why;

static void add_amd_gpu(const char *node, unsigned unique_id, unsigned render_minor)
{
    char path[32];
    FILE *file;

    snprintf(path, sizeof(path), "%s/properties", node);
    assert_int_equal(mkdir(node, 0700), 0);
    file = fopen(path, "we");
    if (!file)
        fail_msg("cannot write %s", path);
    fprintf(file, "simd_count 4\nunique_id %u\ndrm_render_minor %u\n", unique_id, render_minor);
    assert_int_equal(fclose(file), 0);
}

/* Returns NULL after an error. */
static Kubelet__Allocation *allocate(char *backend, char *uuid, bool nvidia_by_cdi)
{
    const struct allocation_settings settings = { .nvidia_by_cdi = nvidia_by_cdi };
    const Gpuarb__Device gpu = { .backend = backend, .uuid = uuid };
    Kubelet__Allocation *allocation = NEW_MESSAGE(&arena, kubelet__allocation);

    return allocation_add_gpu(allocation, &settings, &gpu, &arena, &why) < 0 ? NULL : allocation;
}

TEST(an_nvidia_gpu_is_named_by_cdi_alone_if_asked)
{
    const Kubelet__Allocation *allocation = allocate("cuda", "GPU-1234", true);

    assert_int_equal(allocation->n_cdi_devices, 1);
    assert_string_equal(allocation->cdi_devices[0]->name, "nvidia.com/gpu=GPU-1234");
    assert_int_equal(allocation->n_variables + allocation->n_device_files, 0);
}

TEST(an_amd_gpu_is_the_kernel_driver_and_its_own_render_node)
{
    const Kubelet__Allocation *allocation;

    add_amd_gpu("1", 0xa, 128);
    add_amd_gpu("2", 0xb, 136);
    allocation = allocate("hip", "GPU-000000000000000b", true);
    assert_int_equal(allocation->n_device_files, 2);
    assert_string_equal(allocation->device_files[0]->host_path, "/dev/kfd");
    assert_string_equal(allocation->device_files[1]->host_path, "/dev/dri/renderD136");
    assert_int_equal(allocation->n_variables + allocation->n_cdi_devices, 0);
    assert_null(allocate("hip", "GPU-000000000000000c", false));
}

TEST(a_folder_without_the_gate_is_refused)
{
    const struct allocation_settings settings = { .gate_folder = folder };

    assert_int_equal(allocation_check_gate(&settings, &why), -ENOENT);
}

static int enter_folder(void **state __attribute__((unused)))
{
    return mkdtemp(folder) ? chdir(folder) | setenv("GPUARB_KFD_TOPOLOGY", folder, true) : -1;
}

static int remove_folder(void **state __attribute__((unused)))
{
    arena_free(&arena);
    return remove_tree(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_nvidia_gpu_is_named_by_cdi_alone_if_asked),
        cmocka_unit_test(an_amd_gpu_is_the_kernel_driver_and_its_own_render_node),
        cmocka_unit_test(a_folder_without_the_gate_is_refused),
    };

    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
