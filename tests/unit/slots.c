/* The device plugin's choice of slots and its updates, on a double of its gRPC server. */
#include <string.h>

#include "client/kubernetes/grpc.h"
#include "client/kubernetes/resource.h"
#include "tests/test.h"

static struct grpc_server {
    const struct grpc_method *methods;
    void *context;
    unsigned refreshes;
    bool has_slow_watcher;
} fake;

struct grpc_server *grpc_server_open(uv_loop_t *loop, const char *path,
                                     const struct grpc_method *methods, void *context,
                                     struct reason *why)
{
    (void)loop, (void)path, (void)why;
    fake = (struct grpc_server){ .methods = methods, .context = context };
    return &fake;
}

bool grpc_server_refresh(struct grpc_server *server)
{
    server->refreshes++;
    return !server->has_slow_watcher;
}

void grpc_server_close(struct grpc_server *server)
{
    server->context = NULL;
}

static Gpuarb__Device first = { .uuid = "GPU-a" }, second = { .uuid = "GPU-ab" };
static Gpuarb__ClassStatus batch = { .contract = &(Gpuarb__Contract){ .name = "batch" },
                                     .slots = 3,
                                     .socket_folder = "/run/batch" };
static Gpuarb__Status status = { .devices = (Gpuarb__Device *[]){ &first, &second },
                                 .n_devices = 2,
                                 .classes = (Gpuarb__ClassStatus *[]){ &batch },
                                 .n_classes = 1 };
static struct node_offer offer = { .registry = "/registry",
                                   .status = &status,
                                   .resources = { &offer.resources, &offer.resources } };

/* Returns whether the update built the list of slots again. */
static bool update(void)
{
    const unsigned before = fake.refreshes;
    struct reason why;

    assert_int_equal(resources_update(&offer, &why), 0);
    return fake.refreshes != before;
}

static void expect_preferred(const char *expected, char **ids, size_t count)
{
    Kubelet__SlotIds available = { .ids = ids, .n_ids = count }, *containers = &available;
    const Kubelet__ContainerSlots request = { .containers = &containers, .n_containers = 1 };
    const struct grpc_method *method = fake.methods;
    const Kubelet__ContainerSlots *reply;
    struct arena arena = { 0 };
    struct reason why;

    while (!strstr(method->path, "/GetPreferredAllocation"))
        method++;
    reply = method->answer(fake.context, &request, &arena, &why);
    assert_string_equal(reply->containers[0]->n_ids ? reply->containers[0]->ids[0] : "", expected);
    arena_free(&arena);
}

TEST(the_first_gpu_with_the_most_free_slots_is_preferred)
{
    update();
    expect_preferred("GPU-ab/2", (char *[]){ "GPU-ab/0", "GPU-a/1", "GPU-ab/2" }, 3);
    expect_preferred("GPU-a/1", (char *[]){ "GPU-ab/0", "GPU-a/1", "gone/0", "gone/1" }, 4);
    expect_preferred("", (char *[]){ "gone/0" }, 1);
    resources_close(&offer);
}

TEST(the_list_is_built_again_only_until_every_watcher_has_a_change)
{
    update();
    assert_false(update());
    offer.daemon_answers = true;
    assert_true(update());
    second.uuid = "GPU-b";
    assert_true(update());
    assert_false(update());

    batch.slots++;
    fake.has_slow_watcher = true;
    assert_true(update());
    fake.has_slow_watcher = false;
    assert_true(update());
    assert_false(update());
    resources_close(&offer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_gpu_with_the_most_free_slots_is_preferred),
        cmocka_unit_test(the_list_is_built_again_only_until_every_watcher_has_a_change),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
