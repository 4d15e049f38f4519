/* Tells a function that was reached by a tail jump from one that was called at the same frame. */
#include "record/drain/nester_parts.h"
#include "record/sites/modules.h"

static bool is_in_plt(const struct nsp_module *module, uint64_t bias, uint32_t target)
{
    NSP_EACH (plt, &module->elf->plt)
        if (((target - bias - plt->start) & NSP_HOOK_ID_MASK) < plt->end - plt->start)
            return true;
    return false;
}

static bool is_heap_function(const struct nsp_nester *nester, uint32_t id)
{
    const struct nsp_session *session = nester->nesting->session;
    const struct nsp_module *module = session->modules.items[session->sites.items[id].module];
    return module->heap_roles && module->heap_roles[id - module->first_id];
}

/* Whether the jump went to a function whose entry leads on to its replacement. */
static bool is_replaced(const struct nsp_module *module, uint64_t bias, uint32_t target)
{
    NSP_EACH (detour, &module->routes.detours)
        if (detour->at_entry && detour->kind == NSP_DETOUR_REPLACES &&
            !((bias + detour->function - target) & NSP_HOOK_ID_MASK))
            return true;
    return false;
}

bool nsp_has_jumped_to(const struct nsp_nester *nester, const struct nsp_call *call, uint32_t id)
{
    const struct nsp_session *session = nester->nesting->session;
    if (!call->jump || nester->image >= session->images.count ||
        nsp_site_is_library_call(nester, id) || nsp_site_is_library_call(nester, call->site))
        return false;
    const struct nsp_module *from = session->modules.items[session->sites.items[call->site].module];
    const struct nsp_module *to = session->modules.items[session->sites.items[id].module];
    uint64_t start = to->functions.items[id - to->first_id].start;
    /* Before lazy binding, a jump's target is still in the PLT. libc reaches its own heap so. */
    bool may_bind = to != from || is_heap_function(nester, id) ||
                    (nsp_hook_of(call->jump) != NSP_HOOK_JUMP_OUT && !from->elf->interpreter);
    NSP_EACH (load, &session->images.items[nester->image].loads) {
        if (load->module == to->number && !((load->bias + start - call->jump) & NSP_HOOK_ID_MASK)) {
            session->sites.items[id].address = call->jump & NSP_HOOK_ID_MASK;
            return true;
        }
        if (is_replaced(session->modules.items[load->module], load->bias, call->jump))
            return true;
        if (load->module == from->number && may_bind && is_in_plt(from, load->bias, call->jump))
            return true;
    }
    return false;
}

void nsp_fold_cycle(struct nsp_nester *nester)
{
    size_t last = nester->calls.count - 1;
    const struct nsp_call *calls = nester->calls.items;
    for (size_t i = last; calls[i].link == NSP_LINK_CHAIN; i--)
        if (calls[i - 1].site == calls[last].site) {
            while (nester->calls.count > i)
                nsp_nester_close(nester, true);
            break;
        }
    NSP_LAST(&nester->calls).jump = 0;
}

bool nsp_has_jumped_through(const struct nsp_nester *nester, uint32_t id)
{
    const struct nsp_call *called = &NSP_LAST(&nester->calls);
    bool in_library = nsp_site_is_library_call(nester, called->site);
    if (nsp_site_is_library_call(nester, id))
        return called->jump && !in_library;
    if (in_library && !called->jump) /* It was called, by an instruction that calls nothing else. */
        return true;
    if (nsp_hook_of(called->jump) != NSP_HOOK_JUMP_OUT)
        return false;
    bool stayed_in_module = !in_library && !(called->jump & NSP_HOOK_ID_MASK);
    while (called->link == NSP_LINK_CHAIN)
        called--;
    /* A traced caller would have seen the return. */
    bool caller_watches =
        called[-1].frame - called->frame - called[-1].reach.least <= called[-1].reach.span &&
        !nsp_site_is_library_call(nester, called[-1].site);
    /* An instruction that called something else does not call malloc or free next. */
    return called->site != id &&
           (stayed_in_module || caller_watches || is_heap_function(nester, id));
}
