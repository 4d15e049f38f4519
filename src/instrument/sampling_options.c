#include "instrument/sampling_options.h"

#include "text/units.h"

struct nsp_error *nsp_sampling_take_rate(struct nsp_sampling_options *sampling, const char *text)
{
    uint64_t hz = NSP_USUAL_HZ;
    if (text)
        NSP_TRY(nsp_parse_count(text, &hz));
    if (!hz || hz > NSP_MOST_HZ)
        return nsp_error_create("it must be from 1 to 100k samples a second");
    sampling->hz = (uint32_t)hz;
    return NULL;
}

static bool shapes_tracing(const struct nsp_record_options *options)
{
    return options->excluded.count || options->excluded_sources.count || options->under.count ||
           options->arguments.count || options->time_all || options->allocations ||
           options->counters.count || options->keep.depth || options->keep.min_ns ||
           options->budget_percent > 0;
}

/* Such as 997, 4k or 10kHz, but not 7z. */
static bool is_rate(const char *word)
{
    const char *unit = word + strspn(word, "0123456789");
    bool has_digits = unit > word;
    unit += *unit == 'k' || *unit == 'K';
    return has_digits && (!*unit || !strcasecmp(unit, "Hz"));
}

const char *nsp_sampling_find_conflict(const struct nsp_record_options *options)
{
    if (!options->sampling.hz)
        return options->sampling.off_cpu ? "--off-cpu adds to --sample; traced functions have "
                                           "their time off the CPU anyway"
                                         : NULL;
    const char *first = *options->command;
    if (first && is_rate(first))
        return "write the rate as --sample=HZ, with no space";
    if (options->instructions)
        return "--sample would see only the translated code that --instructions runs, so give only "
               "one";
    if (options->keep.window_ns || options->keep.on_request)
        return "--sample keeps all its samples, which are small, so it takes no --last or "
               "--on-request; give a view --from and --to";
    if (nsp_only_samples(options) && shapes_tracing(options))
        return "--sample alone traces no functions, and keeps whole stacks; choose functions with "
               "-f, or give a view the filter";
    return NULL;
}
