/* `nanospan record`. */
#include <limits.h>

#include "cli/command.h"
#include "cli/record/record_options.h"
#include "instrument/link.h"
#include "record/signals.h"

int nsp_command_record(int argc, char **argv)
{
    struct nsp_record_settings settings = {.options = nsp_options_create(), .link = UINT64_MAX};
    int status = nsp_record_options_parse(&settings, argc, argv);
    if (status != NSP_GO_ON) {
        nsp_options_destroy(settings.options);
        return status;
    }
    setvbuf(stderr, NULL, _IOLBF, 0); /* Whole lines, amid the program's own. */
    nsp_options_listen(settings.options, nsp_print_note, &settings.quiet);
    const struct nsp_record_options *target = &settings.options->record;
    struct nsp_launcher launcher;
    if (settings.link > INT_MAX && !target->pid && nsp_launcher_read(&launcher) &&
        launcher.kills_at_once)
        nsp_signals_leave_stand_in();
    status = 0;
    struct nsp_error *err = NULL;
    if (settings.link <= INT_MAX)
        err = nsp_record_linked(settings.options, (int)settings.link);
    else if (target->pid)
        err = nsp_recorder_attach(target->pid, settings.options);
    else
        err = nsp_recorder_launch(target->command, settings.options, &status);
    nsp_options_destroy(settings.options);
    int failure = err ? nsp_fail(err) : 0;
    return status > 0 ? status : failure;
}
