#include "query/transactions/txn_sites.h"

#include "text/text.h"

struct nsp_error *nsp_txn_bounds_check(const struct nsp_txn_bounds *bounds)
{
    return !bounds->begin.count == !bounds->end.count
               ? NULL
               : nsp_error_create("--begin and --end go together");
}

void nsp_txn_bounds_deinit(struct nsp_txn_bounds *bounds)
{
    nsp_globs_deinit(&bounds->begin);
    nsp_globs_deinit(&bounds->end);
    nsp_globs_deinit(&bounds->functions);
    nsp_globs_deinit(&bounds->via);
}

enum nsp_txn_presence nsp_txn_presence(const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    bool any = false, others = false;
    NSP_EACH (function, &catalog->functions) {
        any |= function->role == NSP_IS_BEGIN || function->role == NSP_IS_TRANSACTION;
        others |= function->role == NSP_IS_FUNCTION;
    }
    return !any || catalog->omitted.timeline ? NSP_NO_TRANSACTIONS
           : others                          ? NSP_SOME_TRANSACTIONS
                                             : NSP_ONLY_TRANSACTIONS;
}

struct survey {
    struct nsp_txn_sites *sites;
    struct nsp_trace *trace;
    bool *begins, *ends, *calls, *via; /* By function; NULL where the option was not given. */
    char *pair_name;                   /* Of the kind from `begins` to `ends`. */
    struct nsp_map points, call_kinds, probe_kinds;
};

static void end_survey(struct survey *survey)
{
    free(survey->begins);
    free(survey->ends);
    free(survey->calls);
    free(survey->via);
    free(survey->pair_name);
    nsp_map_deinit(&survey->points);
    nsp_map_deinit(&survey->call_kinds);
    nsp_map_deinit(&survey->probe_kinds);
}

static uint32_t number_of(struct nsp_map *numbers, struct nsp_strings *names, const char *name)
{
    uint64_t key = nsp_map_key_of(name);
    if (!nsp_map_get(numbers, key)) {
        NSP_PUSH(names, nsp_strdup(name));
        nsp_map_put(numbers, key, names->count);
    }
    return (uint32_t)nsp_map_get(numbers, key) - 1;
}

/* `suffix` may be NULL. */
static uint32_t point_named(struct survey *survey, const char *name, const char *suffix)
{
    NSP_AUTO_FREE char *whole = suffix ? nsp_format("%s:%s", name, suffix) : nsp_strdup(name);
    return number_of(&survey->points, &survey->sites->points, whole);
}

enum wanted {
    WANT_PROBES,
    WANT_CALLS,
    WANT_POINTS, /* Probes, or calls that are transactions. */
};

static struct nsp_error *match(struct nsp_trace *trace, const char *option, struct nsp_globs *globs,
                               enum wanted wanted, bool **matches)
{
    if (!globs->count)
        return NULL;
    const struct nsp_catalog *catalog = trace->whole->catalog;
    *matches = nsp_alloc(catalog->functions.count, sizeof **matches);
    NSP_TRY(nsp_match_functions(trace, option,
                                wanted == WANT_CALLS ? NSP_ANY_FUNCTION : "probe that was hit",
                                globs, *matches, &trace->focus.warnings));
    bool any = false;
    for (size_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        (*matches)[i] &= wanted == WANT_POINTS ||
                         (wanted == WANT_PROBES ? nsp_is_probe(function) : !function->counted);
        any |= (*matches)[i];
    }
    if (any)
        return NULL;
    return nsp_error_create(wanted == WANT_PROBES
                                ? "%s %s names no probe; for a function's calls, use --txn"
                                : "%s %s names no function that was timed; record --txn times it",
                            option, globs->items[0].text);
}

static struct nsp_error *match_bounds(struct survey *survey, struct nsp_txn_bounds *bounds)
{
    NSP_TRY(nsp_txn_bounds_check(bounds));
    NSP_TRY(match(survey->trace, "--begin", &bounds->begin, WANT_PROBES, &survey->begins));
    NSP_TRY(match(survey->trace, "--end", &bounds->end, WANT_PROBES, &survey->ends));
    NSP_TRY(match(survey->trace, "--txn", &bounds->functions, WANT_CALLS, &survey->calls));
    NSP_TRY(match(survey->trace, "--via", &bounds->via, WANT_POINTS, &survey->via));
    NSP_EACH (glob, &bounds->begin)
        nsp_text_append(&survey->pair_name, ",", "%s", glob->text);
    NSP_EACH (glob, &bounds->end)
        nsp_text_append(&survey->pair_name, glob == bounds->end.items ? ".." : ",", "%s",
                        glob->text);
    return NULL;
}

static struct nsp_txn_site site_of_call(struct survey *survey, const char *name)
{
    struct nsp_txn_site site = {.actions = NSP_SITE_CALL};
    site.kind = number_of(&survey->call_kinds, &survey->sites->kinds, name);
    site.point = point_named(survey, name, "begin");
    site.return_point = point_named(survey, name, "end");
    return site;
}

static struct nsp_txn_site site_of_probe(struct survey *survey, uint32_t number, bool as_recorded)
{
    static const struct {
        uint32_t action;
        const char *word;
    } roles[NSP_ROLES] = {[NSP_IS_BEGIN] = {NSP_SITE_BEGINS, "begin"},
                          [NSP_IS_END] = {NSP_SITE_ENDS, "end"},
                          [NSP_IS_SUSPEND] = {NSP_SITE_SUSPENDS, "suspend"},
                          [NSP_IS_RESUME] = {NSP_SITE_RESUMES, "resume"}};
    const struct nsp_trace_function *probe =
        &survey->trace->whole->catalog->functions.items[number];
    const char *name = nsp_trace_name(survey->trace, number), *kind = probe->transaction;
    bool named_for_kind = kind && !strcmp(kind, name);
    struct nsp_txn_site site = {
        .kind = NSP_TXN_NONE,
        .point = point_named(survey, name, named_for_kind ? roles[probe->role].word : NULL)};
    if (as_recorded && kind) {
        site.actions = roles[probe->role].action;
    } else if (survey->begins) {
        site.actions = (survey->begins[number] ? NSP_SITE_BEGINS : 0) |
                       (survey->ends[number] ? NSP_SITE_ENDS : 0);
        kind = survey->pair_name;
    }
    if (site.actions)
        site.kind = number_of(&survey->probe_kinds, &survey->sites->kinds, kind);
    return site;
}

static void find_heap(struct nsp_txn_sites *sites, const struct nsp_trace *trace)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    for (size_t i = 0; i < catalog->functions.count; i++) {
        uint8_t role = catalog->functions.items[i].role;
        if (!nsp_is_heap_role(role))
            continue;
        sites->by_function[i].heap_role = role;
        sites->knows_heap = !trace->focus.sieve.scope.depth;
    }
}

struct nsp_error *nsp_txn_sites_init(struct nsp_txn_sites *sites, struct nsp_trace *trace,
                                     struct nsp_txn_bounds *bounds)
{
    const struct nsp_catalog *catalog = trace->whole->catalog;
    *sites = (struct nsp_txn_sites){
        .by_function = nsp_alloc(catalog->functions.count, sizeof *sites->by_function)};
    NSP_CLEANUP(end_survey) struct survey survey = {.sites = sites, .trace = trace};
    if (bounds)
        NSP_TRY(match_bounds(&survey, bounds));
    bool as_recorded = !survey.begins && !survey.calls, passes_any = false;
    for (uint32_t i = 0; i < catalog->functions.count; i++) {
        const struct nsp_trace_function *function = &catalog->functions.items[i];
        struct nsp_txn_site *site = &sites->by_function[i];
        if (nsp_is_probe(function))
            *site = site_of_probe(&survey, i, as_recorded);
        else if (as_recorded ? function->role == NSP_IS_TRANSACTION
                             : survey.calls && survey.calls[i])
            *site = site_of_call(&survey, nsp_trace_name(trace, i));
        else
            continue;
        site->actions |= !survey.via || survey.via[i] ? NSP_SITE_PASSED : 0;
        passes_any |= site->actions & NSP_SITE_PASSED;
        sites->crosses_threads |= site->actions & (NSP_SITE_SUSPENDS | NSP_SITE_RESUMES);
    }
    if (bounds && bounds->via.count && !passes_any)
        return nsp_error_create(
            "--via %s names no probe, and no function whose calls are transactions",
            bounds->via.items[0].text);
    find_heap(sites, trace);
    sites->matters = nsp_alloc(catalog->functions.count, sizeof *sites->matters);
    for (size_t i = 0; i < catalog->functions.count; i++)
        sites->matters[i] = sites->by_function[i].actions || sites->by_function[i].heap_role;
    return NULL;
}

void nsp_txn_sites_deinit(struct nsp_txn_sites *sites)
{
    free(sites->by_function);
    free(sites->matters);
    nsp_strings_release(&sites->kinds);
    nsp_strings_release(&sites->points);
    *sites = (struct nsp_txn_sites){0};
}
