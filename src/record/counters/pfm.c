#include "record/counters/pfm.h"

#include <perfmon/pfmlib_perf_event.h>

#include "base/library.h"

#define PFM_FUNCTIONS(each)                                                                        \
    each(pfm_, initialize) each(pfm_, strerror) each(pfm_, get_os_event_encoding)                  \
        each(pfm_, get_pmu_info) each(pfm_, get_event_next) each(pfm_, get_event_info)             \
            each(pfm_, get_event_attr_info)

/* One for the process, as the library's own state is. */
static struct {
    bool ready;
    PFM_FUNCTIONS(NSP_LIBRARY_POINTER)
} pfm;

static struct nsp_error *load(void)
{
    if (pfm.ready)
        return NULL;
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    __typeof__(pfm) *functions = &pfm;
    if (!(library PFM_FUNCTIONS(NSP_LIBRARY_FIND)))
        return nsp_error_create("libpfm4 is needed for the CPU's own names (%s)", dlerror());
    int status = pfm.initialize();
    pfm.ready = status == PFM_SUCCESS;
    return pfm.ready ? NULL : nsp_error_create("libpfm4 cannot start: %s", pfm.strerror(status));
}

struct nsp_error *nsp_pfm_encode(const char *name, bool in_kernel, struct nsp_perf_code *code)
{
    NSP_TRY(load());
    struct perf_event_attr event = {.size = sizeof event};
    pfm_perf_encode_arg_t encoding = {.attr = &event, .size = sizeof encoding};
    int status = pfm.get_os_event_encoding(name, PFM_PLM3 | (in_kernel ? PFM_PLM0 : 0),
                                           PFM_OS_PERF_EVENT, &encoding);
    if (status == PFM_ERR_NOTFOUND)
        return nsp_error_create("libpfm4 knows no such event on this CPU");
    if (status != PFM_SUCCESS)
        return nsp_error_create("libpfm4 refuses it: %s", pfm.strerror(status));
    *code = (struct nsp_perf_code){event.type, event.config, event.bp_addr /* Or config1. */,
                                   !event.exclude_user, !event.exclude_kernel};
    return NULL;
}

static void list_event(int index, void (*visit)(void *, const char *, const char *), void *context)
{
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        NSP_AUTO_FREE char *name = nsp_format("%s:%s", event.name, mask.name);
        visit(context, name, mask.desc);
        has_masks = true;
    }
    if (!has_masks)
        visit(context, event.name, event.desc);
}

struct nsp_error *
nsp_pfm_list(void (*visit)(void *context, const char *name, const char *description), void *context)
{
    NSP_TRY(load());
    for (pfm_pmu_t number = PFM_PMU_NONE; number < PFM_PMU_MAX; number++) {
        pfm_pmu_info_t unit = {.size = sizeof unit};
        if (pfm.get_pmu_info(number, &unit) != PFM_SUCCESS || !unit.is_present ||
            unit.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int index = unit.first_event; index >= 0; index = pfm.get_event_next(index))
            list_event(index, visit, context);
    }
    return NULL;
}
