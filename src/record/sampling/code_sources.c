#include "record/sampling/code_sources.h"

#include "record/java/source.h"

void nsp_add_code_sources(struct nsp_resolver *resolver, const struct nsp_resolver_options *options,
                          struct nsp_session *session)
{
    nsp_resolver_add_source(resolver, nsp_java_source_create(options));
    (void)session;
}
