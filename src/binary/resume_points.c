/* Finds where a function is resumed without an unwinder: an OCaml handler, or the second return of
 * __builtin_setjmp. Such a function takes an address inside itself, and saves the stack pointer. */
#include "binary/flow_scan.h"
#include "x86/listing.h"

static bool saves_stack(const struct nsp_function *function)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    nsp_listing_append(&listing, function->code, function->start, function->end);
    NSP_EACH (line, &listing)
        if (nsp_insn_stores_stack(&line->insn, line->code))
            return true;
    return false;
}

void nsp_scan_find_resume_points(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    uint32_t judged = NSP_NO_FUNCTION;
    bool saves = false;
    NSP_EACH (label, &scan->labels) {
        if (!nsp_address_set_has(&scan->flow->instructions, label->target))
            continue;
        uint32_t part = nsp_functions_find(functions, label->target);
        if (part == NSP_NO_FUNCTION || !nsp_same_family(functions, part, label->function))
            continue;
        if (label->function != judged)
            saves = saves_stack(&functions->items[judged = label->function]);
        if (!saves)
            continue;
        nsp_address_set_add(&scan->flow->entered, label->target);
        nsp_address_set_add(&scan->flow->landing_pads, label->target);
        scan->flow->has_landing_pads = functions->items[part].resumes = true;
    }
}
