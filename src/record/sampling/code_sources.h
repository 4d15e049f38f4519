/* Adds the sources of generated code to a recorder's resolver. */
#pragma once

#include "record/sampling/resolver.h"

struct nsp_session;

/* `options` are the resolver's, and outlive it. */
void nsp_add_code_sources(struct nsp_resolver *resolver, const struct nsp_resolver_options *options,
                          struct nsp_session *session);
