/* `nanospan record`. */
#include <limits.h>

#include "cli/command.h"
#include "cli/record/record_options.h"
#include "instrument/link.h"
#include "instrument/recorder.h"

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
    status = 0;
    struct nsp_error *err = settings.link <= INT_MAX
                                ? nsp_record_linked(settings.options, (int)settings.link)
                                : nsp_recorder_run(settings.options, &status);
    nsp_options_destroy(settings.options);
    int failure = err ? nsp_fail(err) : 0;
    return status > 0 ? status : failure;
}
