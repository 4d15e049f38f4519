#include "import/finishing.h"

#include <ctype.h>

struct nsp_error *nsp_import_begin(const char *output, const char *source,
                                   const char *const *command, size_t word_count, double step_ns,
                                   struct nsp_recording **out)
{
    const char *const own_command[] = {"nanospan", "import", source};
    if (!word_count) {
        command = own_command;
        word_count = NSP_LENGTH(own_command);
    }
    NSP_AUTO_VECTOR struct nsp_strings words = {0};
    for (size_t i = 0; i < word_count; i++)
        NSP_PUSH(&words, (char *)command[i]);
    NSP_PUSH(&words, NULL);
    return nsp_recording_create(&(struct nsp_recording_options){.path = output,
                                                                .command = words.items,
                                                                .clock = {step_ns, true}},
                                out);
}

struct nsp_error *nsp_import_finish(struct nsp_recording *recording,
                                    struct nsp_import_result *result)
{
    NSP_EACH (warning, &result->warnings) {
        NSP_AUTO_FREE char *sentence =
            nsp_format("%c%s.", toupper((uint8_t) * *warning), *warning + 1);
        nsp_recording_add_warning(recording, sentence);
    }
    struct nsp_recording_totals totals;
    NSP_TRY(nsp_recording_finish(recording, -1, &totals));
    result->file_size = totals.file_size;
    if (totals.timeline_stopped)
        NSP_PUSH(&result->warnings, nsp_strdup("the trace stops early, at its size limit"));
    return NULL;
}
