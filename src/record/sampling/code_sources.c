#include "record/sampling/code_sources.h"

void nsp_add_code_sources(struct nsp_resolver *resolver, const struct nsp_resolver_options *options,
                          struct nsp_session *session)
{
    (void)resolver;
    (void)options;
    (void)session;
}
