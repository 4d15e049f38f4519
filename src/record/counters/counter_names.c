/* From what the user types to counters, and what there is to type. */
#include <linux/perf_event.h>

#include "record/counters/counters.h"
#include "record/counters/pfm.h"
#include "record/counters/topdown.h"
#include "text/near_names.h"
#include "trace/counts.h"

enum {
    /* A sample makes a fault nearly half as slow again, so only some are taken unasked. A prime, so
     * that few loops keep in step with it. */
    FAULTS_PER_SAMPLE = 17,
};

#define SOFTWARE(event)                                                                            \
    {                                                                                              \
        PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event, 0, true, true                                   \
    }
#define HARDWARE(event)                                                                            \
    {                                                                                              \
        PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event, 0, true, false                                  \
    }
#define READS(cache, result)                                                                       \
    {                                                                                              \
        PERF_TYPE_HW_CACHE,                                                                        \
            PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16, 0, true,      \
            false                                                                                  \
    }

/* These need no libpfm4. Their other spellings become these, by which readers know them. */
static const struct common_event {
    const char *name;
    struct nsp_perf_code code;
    const char *description;
} common_events[] = {
    {"page-faults", SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no I/O"},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that needed I/O"},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES), "Times that the thread left its CPU"},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "Times that it went on on another"},
    {"task-clock", SOFTWARE(TASK_CLOCK), "Nanoseconds on a CPU"},
    {"cycles", HARDWARE(CPU_CYCLES), "Core clock cycles"},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES), "Cycles at a constant rate"},
    {"instructions", HARDWARE(INSTRUCTIONS), "Instructions retired"},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired"},
    {"branch-misses", HARDWARE(BRANCH_MISSES), "Branches mispredicted"},
    {"cache-references", HARDWARE(CACHE_REFERENCES), "Accesses to an outer cache"},
    {"cache-misses", HARDWARE(CACHE_MISSES), "Misses in it"},
    {"L1-dcache-loads", READS(L1D, ACCESS), "Loads"},
    {"L1-dcache-load-misses", READS(L1D, MISS), "Loads that missed the first cache"},
    {"L1-icache-load-misses", READS(L1I, MISS), "Misses in the instruction cache"},
    {"LLC-loads", READS(LL, ACCESS), "Loads from the last cache"},
    {"LLC-load-misses", READS(LL, MISS), "Loads that missed it"},
    {"dTLB-loads", READS(DTLB, ACCESS), "Lookups in the data TLB"},
    {"dTLB-load-misses", READS(DTLB, MISS), "Misses in it"},
    {"iTLB-load-misses", READS(ITLB, MISS), "Misses in the instruction TLB"},
};

static const struct preset {
    const char *name;
    const char *members[5]; /* None for top-down, whose depend on the CPU. */
    const char *description;
} presets[] = {
    {"software",
     {"page-faults", "context-switches", "cpu-migrations", "task-clock"},
     "Faults, switches, migrations and CPU time"},
    {"ipc", {"instructions", "cycles"}, "Instructions for each cycle"},
    {"cache", {"cache-references", "cache-misses"}, "The miss rate of an outer cache"},
    {"branches", {"branch-instructions", "branch-misses"}, "The share of branches mispredicted"},
    {"topdown", {NULL}, "Issue slots: retiring, bad speculation, front end, back end"},
};

static void offer_near_name(void *near, const char *name, const char *description)
{
    (void)description;
    nsp_near_names_offer(near, name);
}

static struct nsp_error *refuse_name(const char *name, struct nsp_error *cause)
{
    struct nsp_near_names near = {.glob = name};
    for (size_t i = 0; i < NSP_LENGTH(presets); i++)
        nsp_near_names_offer(&near, presets[i].name);
    for (size_t i = 0; i < NSP_LENGTH(common_events); i++)
        nsp_near_names_offer(&near, common_events[i].name);
    nsp_error_destroy(nsp_pfm_list(offer_near_name, &near));
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    struct nsp_error *err =
        nsp_error_create("'%s': %s%s", name, cause->message,
                         *suggestion ? suggestion : "; see `nanospan list --counters`");
    nsp_error_destroy(cause);
    return err;
}

static struct nsp_error *encode(const char *name, struct nsp_perf_code *code)
{
    for (size_t i = 0; i < NSP_LENGTH(common_events); i++)
        if (!strcasecmp(name, common_events[i].name)) {
            *code = common_events[i].code;
            return NULL;
        }
    struct nsp_error *err = nsp_pfm_encode(name, false, code);
    if (err)
        return refuse_name(name, err);
    return code->type == PERF_TYPE_SOFTWARE ? nsp_pfm_encode(name, true, code) : NULL;
}

static struct nsp_error *classify(const char *name, struct nsp_counter *counter)
{
    counter->kind = NSP_COUNTS_HARDWARE;
    if (counter->code.type != PERF_TYPE_SOFTWARE && counter->code.type != PERF_TYPE_TRACEPOINT)
        return NULL;
    switch (counter->code.type == PERF_TYPE_SOFTWARE ? counter->code.config : UINT64_MAX) {
    case PERF_COUNT_SW_PAGE_FAULTS:
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
        counter->kind = NSP_COUNTS_FAULTS;
        return NULL;
    case PERF_COUNT_SW_CONTEXT_SWITCHES:
        counter->kind = NSP_COUNTS_SWITCHES;
        break;
    case PERF_COUNT_SW_CPU_MIGRATIONS:
        counter->kind = NSP_COUNTS_MIGRATIONS;
        break;
    case PERF_COUNT_SW_CPU_CLOCK:
    case PERF_COUNT_SW_TASK_CLOCK:
        counter->kind = NSP_COUNTS_CPU_TIME;
        break;
    default:
        return nsp_error_create("'%s' cannot be read at a probe without a system call", name);
    }
    return counter->code.in_user && counter->code.in_kernel
               ? NULL
               : nsp_error_create("'%s' has no user or kernel part; drop its modifier", name);
}

static struct nsp_error *find_register(struct nsp_counters *counters, struct nsp_counter *counter)
{
    while (counter->place < counters->register_count &&
           !nsp_perf_same_event(counters->registers[counter->place], counter->code))
        counter->place++;
    if (counter->place == NSP_RT_COUNTERS)
        return nsp_error_create("there may be %d hardware counters at most", NSP_RT_COUNTERS);
    counters->registers[counter->place] = counter->code;
    counters->register_count = NSP_MAX(counters->register_count, counter->place + 1);
    return NULL;
}

/* `name` is NULL for the event's own. */
static struct nsp_error *add_event(struct nsp_counters *counters, const char *name,
                                   const char *event, uint32_t scale)
{
    struct nsp_counter counter = {.scale = scale};
    NSP_TRY(encode(event, &counter.code));
    NSP_TRY(classify(event, &counter));
    for (size_t i = 0; !name && i < NSP_LENGTH(common_events); i++)
        if (nsp_perf_same_event(common_events[i].code, counter.code))
            name = common_events[i].name;
    name = name ? name : event;
    NSP_EACH (other, counters)
        if (!strcasecmp(other->name, name))
            return NULL;
    if (counters->count == NSP_MOST_COUNTERS - 1) /* One is kept for samples of faults. */
        return nsp_error_create("there may be %d counters at most", NSP_MOST_COUNTERS - 1);
    if (counter.kind == NSP_COUNTS_HARDWARE)
        NSP_TRY(find_register(counters, &counter));
    counter.name = nsp_strdup(name);
    NSP_PUSH(counters, counter);
    return NULL;
}

static struct nsp_error *add_preset(struct nsp_counters *counters, const struct preset *preset)
{
    for (const char *const *member = preset->members; *member; member++)
        NSP_TRY(add_event(counters, NULL, *member, 1));
    if (*preset->members)
        return NULL;
    const struct nsp_topdown_part *part = nsp_topdown_parts();
    if (!part)
        return nsp_error_create(
            "topdown takes an Intel core from Sandy Bridge on, or an AMD one from Zen 4 on");
    for (; part->name; part++)
        NSP_TRY(add_event(counters, part->name, part->event, part->scale));
    return NULL;
}

static struct nsp_error *add_name(struct nsp_counters *counters, const char *name)
{
    if (!*name)
        return nsp_error_create("a counter's name is empty");
    for (size_t i = 0; i < NSP_LENGTH(presets); i++)
        if (!strcasecmp(name, presets[i].name))
            return add_preset(counters, &presets[i]);
    return add_event(counters, NULL, name, 1);
}

struct nsp_error *nsp_counters_add(struct nsp_counters *counters, const char *names)
{
    NSP_AUTO_FREE char *copy = nsp_strdup(names);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        for (size_t length = strlen(name); length && name[length - 1] == ' ';)
            name[--length] = '\0';
        NSP_TRY(add_name(counters, name));
    }
    return NULL;
}

bool nsp_counts_all_faults(const struct nsp_counter *counter)
{
    return counter->kind == NSP_COUNTS_FAULTS &&
           counter->code.config == PERF_COUNT_SW_PAGE_FAULTS && counter->code.in_user;
}

void nsp_counters_sample_faults(struct nsp_counters *counters)
{
    NSP_EACH (counter, counters)
        if (nsp_counts_all_faults(counter))
            return;
    NSP_PUSH(counters, {nsp_strdup("page-faults"), NSP_COUNTS_FAULTS, SOFTWARE(PAGE_FAULTS),
                        FAULTS_PER_SAMPLE, 0});
}

static void offer(struct nsp_counter_offers *offers, const char *name, const char *description,
                  const char *kind)
{
    NSP_CLEANUP(nsp_counters_deinit) struct nsp_counters counters = {0};
    struct nsp_error *err = add_name(&counters, name);
    if (!err)
        err = nsp_counters_try(&counters);
    const char *reason = err ? err->message : NULL;
    if (reason && counters.count && strstr(reason, ": ")) /* Less the counter's name. */
        reason = strstr(reason, ": ") + 2;
    NSP_PUSH(offers,
             {nsp_strdup(name), nsp_strdup(description), kind, reason ? nsp_strdup(reason) : NULL});
    nsp_error_destroy(err);
}

static void offer_native(void *offers, const char *name, const char *description)
{
    struct nsp_error *err = nsp_pfm_encode(name, false, &(struct nsp_perf_code){0});
    if (!err) /* Else the mask serves only together with others. */
        offer(offers, name, description, "hardware");
    nsp_error_destroy(err);
}

struct nsp_error *nsp_counter_offers_init(struct nsp_counter_offers *offers, bool with_native)
{
    *offers = (struct nsp_counter_offers){0};
    for (size_t i = 0; i < NSP_LENGTH(presets); i++)
        offer(offers, presets[i].name, presets[i].description, "preset");
    for (size_t i = 0; i < NSP_LENGTH(common_events); i++)
        offer(offers, common_events[i].name, common_events[i].description,
              common_events[i].code.type == PERF_TYPE_SOFTWARE ? "software" : "hardware");
    return with_native ? nsp_pfm_list(offer_native, offers) : NULL;
}

void nsp_counter_offers_deinit(struct nsp_counter_offers *offers)
{
    NSP_EACH (each, offers) {
        free(each->name);
        free(each->description);
        free(each->refusal);
    }
    NSP_RELEASE(offers);
}
