#include "import/pt_source.h"

#include <math.h>

bool nsp_tsc_rate_is_possible(uint64_t mult, uint64_t shift)
{
    double tick_ns = shift <= NSP_MOST_TSC_SHIFT ? ldexp((double)mult, -(int)shift) : 0;
    return mult <= UINT32_MAX && tick_ns >= 1e-3 && tick_ns <= 1e3;
}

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
