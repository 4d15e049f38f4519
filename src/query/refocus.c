#include "query/refocus.h"

struct nsp_error *nsp_trace_refocus(struct nsp_trace *trace, struct nsp_filter *filter)
{
    free(trace->filter_text);
    trace->filter_text = filter->text ? nsp_strdup(filter->text) : NULL;
    nsp_focus_deinit(&trace->focus);
    return nsp_focus_init(&trace->focus, trace, filter);
}
