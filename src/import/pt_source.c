#include "import/pt_source.h"

void nsp_pt_source_deinit(struct nsp_pt_source *source)
{
    NSP_EACH (stream, &source->streams) {
        NSP_RELEASE(&stream->parts);
        NSP_RELEASE(&stream->switches);
    }
    NSP_RELEASE(&source->streams);
    nsp_machine_deinit(&source->machine);
    nsp_strings_release(&source->command);
    nsp_strings_release(&source->warnings);
    nsp_inputs_deinit(&source->inputs);
}
