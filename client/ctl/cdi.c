/* `gpuarbctl cdi` writes a Container Device Interface spec, with a device for each class. */
#include "base/folder.h"
#include "base/json_writer.h"
#include "base/output_file.h"
#include "client/common/container_mounts.h"
#include "client/ctl/command.h"
#include "client/ctl/gate_path.h"
#include "client/ctl/status.h"
#include "client/status/query.h"

#define CDI_VERSION "0.5.0" /* podman 4.3 refuses any later version */
#define CDI_KIND "gpuarb.io/class"

enum {
    OPTION_OUTPUT,
};

static const struct command_option options[] = {
    [OPTION_OUTPUT] = { "output", "FILE", "where to write the spec (default: standard output)" },
};

static void put_mount(struct json_writer *json, const char *on_host, const char *in_container)
{
    static const char *const flags[] = { "bind", "ro", "nosuid", "nodev" };

    json_begin_object(json, NULL);
    json_put_string(json, "hostPath", on_host);
    json_put_string(json, "containerPath", in_container);
    json_begin_array(json, "options");
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        json_put_string(json, NULL, flags[i]);
    json_end_array(json);
    json_end_object(json);
}

static void begin_mounts(struct json_writer *json)
{
    json_begin_object(json, "containerEdits");
    json_begin_array(json, "mounts");
}

static void end_mounts(struct json_writer *json)
{
    json_end_array(json);
    json_end_object(json);
}

static void put_spec(FILE *out, const Gpuarb__Status *status, const char *gate_folder,
                     const char *preload_list)
{
    struct json_writer json = { .out = out };

    json_begin_object(&json, NULL);
    json_put_string(&json, "cdiVersion", CDI_VERSION);
    json_put_string(&json, "kind", CDI_KIND);
    begin_mounts(&json);
    put_mount(&json, gate_folder, CONTAINER_GATE_FOLDER);
    put_mount(&json, preload_list, CONTAINER_PRELOAD_LIST);
    end_mounts(&json);
    json_begin_array(&json, "devices");
    for (size_t i = 0; i < status->n_classes; i++) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", status->classes[i]->contract->name);
        begin_mounts(&json);
        put_mount(&json, status->classes[i]->socket_folder, CONTAINER_SOCKET_FOLDER);
        end_mounts(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/* Engines refuse a spec that has no device, or a mount that has no source. */
static int check_classes(const Gpuarb__Status *status, struct reason *why)
{
    if (!status->n_classes)
        return fail(why, -ENOENT, "gpuarbd's configuration has no \"classes\" to offer");
    for (size_t i = 0; i < status->n_classes; i++)
        if (!*status->classes[i]->socket_folder)
            return fail(why, -ENOENT, "class \"%s\" has no socket; gpuarbd's log says why",
                        status->classes[i]->contract->name);
    return 0;
}

static int write_spec(const Gpuarb__Status *status, const char *path, struct reason *why)
{
    char gate_folder[PATH_MAX], preload_list[PATH_MAX];
    struct output_file file;
    int r = check_classes(status, why);

    if (r == 0)
        r = gate_path("", gate_folder, why);
    if (r == 0)
        r = gate_path(PRELOAD_LIST_FILE, preload_list, why);
    if (r == 0 && path) /* the engines read /etc/cdi, but do not create it */
        r = folder_make_for(path, why);
    if (r == 0)
        r = output_file_open(&file, path ? path : "-", why);
    if (r != 0)
        return r;
    put_spec(file.stream, status, gate_folder, preload_list);
    return output_file_commit(&file, why);
}

static int run_cdi(const struct invocation *invocation, struct reason *why)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int exit_status = status_exit(query_status(invocation->socket, &arena, &status, why), why);

    if (exit_status == EXIT_SUCCESS &&
        write_spec(status, invocation->values[OPTION_OUTPUT], why) < 0)
        exit_status = EXIT_FAILURE;
    arena_free(&arena);
    return exit_status;
}

const struct command cdi_command = {
    .name = "cdi",
    .summary = "write a CDI spec, with which a container engine offers each class as a device",
    .options = options,
    .option_count = ARRAY_SIZE(options),
    .examples = "  sudo gpuarbctl cdi -o /etc/cdi/gpuarb.json\n"
                "  sudo podman run --device gpuarb.io/class=serving IMAGE\n",
    .run = run_cdi,
};
