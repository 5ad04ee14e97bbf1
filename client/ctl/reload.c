/* `gpuarbctl reload` has the daemon read its configuration again. */
#include "base/json_writer.h"
#include "base/text.h"
#include "client/ctl/command.h"
#include "client/ctl/status.h"
#include "client/status/query.h"

static void print_json(const Gpuarb__Reloaded *reloaded)
{
    struct json_writer json = { .out = stdout };

    json_begin_object(&json, NULL);
    json_put_string(&json, "source", reloaded->source);
    json_begin_array(&json, "deferred");
    for (size_t i = 0; i < reloaded->n_deferred; i++)
        json_put_string(&json, NULL, reloaded->deferred[i]);
    json_end_array(&json);
    json_begin_array(&json, "warnings");
    for (size_t i = 0; i < reloaded->n_warnings; i++)
        json_put_string(&json, NULL, reloaded->warnings[i]);
    json_end_array(&json);
    json_end_object(&json);
}

static void print_text(const Gpuarb__Reloaded *reloaded)
{
    printf("Reloaded %s.\n", text_make_plain(reloaded->source));
    for (size_t i = 0; i < reloaded->n_deferred; i++)
        printf("The new %s takes effect at the next start.\n",
               text_quote(reloaded->deferred[i]).text);
    for (size_t i = 0; i < reloaded->n_warnings; i++)
        notice("warning: %s", reloaded->warnings[i]);
}

static int run_reload(const struct invocation *invocation, struct reason *why)
{
    const Gpuarb__Reloaded *reloaded;
    struct arena arena = { 0 };
    int r = query_reload(invocation->socket, &arena, &reloaded, why);

    if (r == 0)
        (invocation->json ? print_json : print_text)(reloaded);
    arena_free(&arena);
    return status_exit(r, why);
}

const struct command reload_command = {
    .name = "reload",
    .summary = "reload the daemon's configuration, unless the file has an error",
    .examples = "  sudo gpuarbctl reload\n"
                "  gpuarbctl reload --json | jq .deferred\n",
    .run = run_reload,
};
