/* The entry point of gpuarbctl: the list of its commands, and the reporting of their errors. */
#include <locale.h>
#include <signal.h>

#include "client/ctl/command.h"
#include "client/lab/commands.h"

static const struct command *const commands[] = {
    &run_command,     &status_command,   &top_command,
    &explain_command, &metrics_command,  &usage_command,
    &doctor_command,  &set_command,      &pause_command,
    &resume_command,  &cancel_command,   &evict_command,
    &reload_command,  &restart_command,  &cdi_command,
    &record_command,  &import_command,   &replay_command,
    &report_command,  &scenario_command, NULL,
};

static int run(const struct invocation *invocation, struct reason *why)
{
    /*
     * If we inherited an ignored SIGCHLD, waitpid() could not tell how our children ended. The run
     * command execs the user's program, which must inherit the disposition unchanged.
     */
    if (invocation->command != &run_command)
        signal(SIGCHLD, SIG_DFL);
    if (invocation->version)
        puts("gpuarbctl " GPUARB_VERSION);
    else if (!invocation->command)
        command_print_overview(commands, invocation->help ? stdout : stderr);
    else if (invocation->help)
        command_print_help(invocation->command, stdout);
    else
        return invocation->command->run(invocation, why);
    return invocation->help || invocation->version ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    struct invocation invocation;
    struct reason why = { "" };
    int status = EXIT_USAGE;

    setlocale(LC_CTYPE, "C.UTF-8"); /* for the display width of names; numbers keep the C locale */

    if (command_parse(commands, argc, argv, &invocation, &why) == 0)
        status = run(&invocation, &why);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        reason_from_errno(&why, "cannot write the output");
        status = EXIT_FAILURE;
    }
    if (status != EXIT_SUCCESS && why.text[0])
        notice("%s", why.text);
    if (status == EXIT_USAGE && why.text[0])
        fprintf(stderr, "Try `gpuarbctl %s%s--help`.\n",
                invocation.command ? invocation.command->name : "", invocation.command ? " " : "");
    return status;
}
