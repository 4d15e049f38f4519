#include "record/sampling/code_sources.h"

#include "record/generated/jit_source.h"
#include "record/java/source.h"
#include "record/session.h"

void nsp_add_code_sources(struct nsp_resolver *resolver, const struct nsp_resolver_options *options,
                          struct nsp_session *session)
{
    nsp_resolver_add_source(resolver, nsp_java_source_create(options, session->options->tell));
    struct nsp_jit_setting setting = {
        .is_live = true, .recording = options->recording, .tell = session->options->tell};
    nsp_resolver_add_source(resolver, nsp_jit_source(options, &setting, &session->switching));
}
