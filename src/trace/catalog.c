#include "trace/catalog.h"

/* Reading two clocks takes up to a microsecond, which must be small beside the anchors' span. */
#define MIN_ANCHOR_SPAN_NS 2000000

void nsp_catalog_add_anchor(struct nsp_catalog *catalog, struct nsp_trace_anchor anchor)
{
    if (!catalog->anchored)
        catalog->first_anchor = anchor;
    catalog->last_anchor = anchor;
    catalog->anchored = true;
}

double nsp_catalog_step_ns(const struct nsp_catalog *catalog)
{
    struct nsp_trace_anchor first = catalog->first_anchor, last = catalog->last_anchor;
    if (last.step <= first.step || last.monotonic_ns <= first.monotonic_ns ||
        last.monotonic_ns - first.monotonic_ns < MIN_ANCHOR_SPAN_NS)
        return catalog->clock.step_ns;
    return (double)(last.monotonic_ns - first.monotonic_ns) / (double)(last.step - first.step);
}

const struct nsp_trace_counter *nsp_catalog_faults(const struct nsp_catalog *catalog)
{
    NSP_EACH (counter, &catalog->counters)
        if (counter->fault_ns)
            return counter;
    return NULL;
}

void nsp_catalog_clear_threads(struct nsp_catalog *catalog)
{
    NSP_EACH (thread, &catalog->threads)
        free(thread->name);
    NSP_RELEASE(&catalog->threads);
}

void nsp_catalog_deinit(struct nsp_catalog *catalog)
{
    NSP_EACH (module, &catalog->modules) {
        free(module->path);
        free(module->build_id);
    }
    NSP_EACH (function, &catalog->functions) {
        free(function->symbol);
        free(function->file);
        free(function->transaction);
        nsp_signature_deinit(&function->signature);
    }
    NSP_EACH (skipped, &catalog->skipped) {
        free(skipped->symbol);
        free(skipped->reason);
    }
    NSP_RELEASE(&catalog->modules);
    NSP_RELEASE(&catalog->functions);
    NSP_RELEASE(&catalog->skipped);
    NSP_RELEASE(&catalog->gaps);
    nsp_strings_release(&catalog->command);
    nsp_strings_release(&catalog->notes);
    nsp_strings_release(&catalog->warnings);
    nsp_catalog_clear_threads(catalog);
    NSP_EACH (death, &catalog->deaths)
        NSP_RELEASE(&death->functions);
    NSP_RELEASE(&catalog->deaths);
    NSP_EACH (event, &catalog->process_events)
        free(event->command);
    NSP_RELEASE(&catalog->process_events);
    NSP_EACH (counter, &catalog->counters)
        free(counter->name);
    NSP_RELEASE(&catalog->counters);
    free(catalog->window.reason);
    free((char *)catalog->sampling.event);
    free(catalog->host.name);
    free(catalog->host.clock);
    free(catalog->host.job);
    NSP_RELEASE(&catalog->ranks);
    NSP_RELEASE(&catalog->communicators);
    *catalog = (struct nsp_catalog){0};
}
