/* An adapter's probes. They are always on, and most begin or end a span. */
#pragma once

#include "record/sites/modules.h"

/* Instead of nsp_module_probes_init. */
void nsp_span_sites_choose(struct nsp_session *session, struct nsp_module *module);

/* Completes the site of one of its entries. */
void nsp_span_site_describe(struct nsp_site *site, const struct nsp_probe_entry *entry);

/* Adds the span that the probe begins to the trace, unless it is there, and returns its number.
 * Needs the lock. */
uint32_t nsp_span_announce(struct nsp_session *session, const struct nsp_module *module,
                           const struct nsp_probe *probe, uint32_t trace_module);
