/* Follows what code and data refer to: landing pads, pointers, jump tables, and the jumps that tie
 * a function to its out-of-line parts. Also finds the code that a program treats as data. */
#include "binary/flow_scan.h"
#include "binary/guarded_code.h"
#include "binary/relocations.h"
#include "x86/idioms.h"

static bool is_part(const struct nsp_functions *functions, uint32_t index)
{
    return functions->items[index].parent != index;
}

static void forbid(struct nsp_functions *functions, uint64_t address, const char *hazard)
{
    uint32_t index = nsp_functions_find(functions, address);
    if (index != NSP_NO_FUNCTION && !functions->items[index].hazard)
        functions->items[index].hazard = hazard;
}

static void follow_unwind_table(struct nsp_scan *scan)
{
    NSP_AUTO_VECTOR struct nsp_landing_pads pads = {0};
    NSP_EACH (fde, &scan->functions->fdes) {
        if (fde->signal_frame)
            forbid(scan->functions, fde->range.end - 1,
                   "unwinders know this signal trampoline by its bytes");
        if (fde->lsda && !nsp_fde_landing_pads(scan->functions->elf, fde, &pads))
            forbid(scan->functions, fde->range.start, "its exception table cannot be read");
    }
    NSP_EACH (pad, &pads) {
        nsp_address_set_add(&scan->flow->entered, pad->address);
        nsp_address_set_add(&scan->flow->landing_pads, pad->address);
    }
    scan->flow->has_landing_pads = pads.count;
}

static void follow_pointers(struct nsp_scan *scan)
{
    const struct nsp_elf *elf = scan->functions->elf;
    struct nsp_range rseq = {0};
    nsp_elf_section(elf, "__rseq_cs", &rseq);
    NSP_AUTO_VECTOR struct nsp_code_pointers pointers = {0};
    nsp_code_pointers_read(elf, &pointers);
    NSP_EACH (pointer, &pointers) {
        nsp_address_set_add(&scan->flow->pointed_to, pointer->target);
        if (nsp_range_holds(rseq, pointer->slot))
            forbid(scan->functions, pointer->target, "it has a restartable sequence");
    }
    /* Another module may jump to any label that this one exports. */
    NSP_EACH (symbol, &scan->functions->symbols)
        if (!symbol->is_function &&
            (symbol->is_object ||
             nsp_functions_find(scan->functions, symbol->address) != NSP_NO_FUNCTION))
            nsp_address_set_add(&scan->flow->pointed_to, symbol->address);
}

static bool has_cold_name(const struct nsp_function *function)
{
    const char *suffix = strstr(function->names->name, ".cold");
    return suffix && (suffix[5] == '\0' || suffix[5] == '.');
}

static bool looks_called(const struct nsp_scan *scan, const struct nsp_function *function)
{
    return nsp_address_set_has(&scan->called, function->start);
}

/* A part that starts with a landing pad gets a nop first, which its unwind rules may not cover. */
static bool starts_with_frame(const struct nsp_functions *functions,
                              const struct nsp_function *function)
{
    uint64_t first = function->start + (function->code[0] == 0x90);
    return nsp_functions_stack_top(functions, first) == NSP_STACK_FRAME;
}

/* Marks each part as a stray, to be claimed by the function that jumps to it. */
static void find_parts(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    NSP_EACH (function, functions) {
        if (looks_called(scan, function) ||
            !nsp_address_set_has(&scan->flow->instructions, function->start))
            continue;
        if (function->name_count ? has_cold_name(function) : starts_with_frame(functions, function))
            function->parent = NSP_NO_FUNCTION;
    }
    /* With no name and no frame, a part still shows by jumping back into its parent's middle, or by
     * being entered in its own. */
    NSP_EACH (departure, &scan->flow->departures) {
        if (!departure->target || nsp_address_set_has(&scan->starts, departure->target))
            continue;
        uint32_t ends[] = {departure->function, nsp_functions_find(functions, departure->target)};
        if (ends[1] == NSP_NO_FUNCTION || is_part(functions, ends[0]) ||
            is_part(functions, ends[1]))
            continue;
        /* Linkers put cold code first. */
        struct nsp_function *first = &functions->items[NSP_MIN(ends[0], ends[1])];
        if (!first->name_count && !looks_called(scan, first) &&
            nsp_address_set_has(&scan->flow->entered, first->start) &&
            !nsp_address_set_has(&scan->flow->pointed_to, first->start))
            first->parent = NSP_NO_FUNCTION;
    }
}

static void claim_part(struct nsp_functions *functions, uint32_t from, uint64_t target)
{
    uint32_t index = nsp_functions_find(functions, target);
    if (index != NSP_NO_FUNCTION && functions->items[index].parent == NSP_NO_FUNCTION)
        functions->items[index].parent = functions->items[from].parent;
}

static bool is_undecoded(const struct nsp_scan *scan, uint64_t address)
{
    if (!nsp_ranges_find(&scan->functions->elf->code, address))
        return false;
    uint32_t index = nsp_functions_find(scan->functions, address);
    return index == NSP_NO_FUNCTION || scan->functions->items[index].hazard;
}

/* Reads 32-bit offsets from `base` for as long as they lead to instructions. That may run on into
 * the next table, which only adds a target or two. Returns whether it was a table. */
static bool follow_table(struct nsp_scan *scan, const struct nsp_reference *table, uint64_t base)
{
    const struct nsp_function *function = &scan->functions->items[table->function];
    struct nsp_reader reader = nsp_elf_reader_at(scan->functions->elf, table->target);
    bool found = false;
    while (nsp_reader_left(&reader) >= 4) {
        uint64_t target = base + (uint64_t)(int32_t)nsp_read_fixed(&reader, 4);
        if (target == function->end) /* clang's mark of an impossible case. */
            continue;
        if (!nsp_address_set_has(&scan->flow->instructions, target) && !is_undecoded(scan, target))
            break;
        bool inside = target >= function->start && target < function->end;
        if (!inside && base != table->target)
            break;
        if (!inside)
            claim_part(scan->functions, table->function, target);
        nsp_address_set_add(&scan->flow->pointed_to, target);
        found = true;
    }
    return found;
}

static void follow_tables(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    /* A part may jump through a table whose address its parent took, and the other way round. */
    NSP_AUTO_FREE bool *jumps = nsp_alloc(functions->count, sizeof *jumps);
    NSP_AUTO_FREE bool *has_table = nsp_alloc(functions->count, sizeof *has_table);
    NSP_EACH (function, functions)
        if (function->jumps_indirectly && function->parent != NSP_NO_FUNCTION)
            jumps[function->parent] = true;

    size_t first_label = 0;
    NSP_EACH (table, &scan->tables) {
        const struct nsp_function *function = &functions->items[table->function];
        uint32_t head = function->parent == NSP_NO_FUNCTION ? table->function : function->parent;
        if (!function->jumps_indirectly && !jumps[head])
            continue;
        has_table[head] |= follow_table(scan, table, table->target);
        /* `goto *(&&base + offsets[i])` */
        while (first_label < scan->labels.count &&
               scan->labels.items[first_label].function < table->function)
            first_label++;
        for (size_t i = first_label; i < NSP_MIN(scan->labels.count, first_label + 64); i++) {
            const struct nsp_reference *label = &scan->labels.items[i];
            if (label->function == table->function && label->target != table->target &&
                label->target > function->start && label->target < function->end)
                has_table[head] |= follow_table(scan, table, label->target);
        }
    }
    for (uint32_t i = 0; i < functions->count; i++) {
        struct nsp_function *function = &functions->items[i];
        function->opaque_jumps &=
            !has_table[function->parent == NSP_NO_FUNCTION ? i : function->parent];
    }
}

/* An address inside a function is harmless only as the target of that function's own `goto *`, or
 * as a place to resume it. Otherwise it is data, the bound of a copy, or compared with a program
 * counter. */
static void judge_labels(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    NSP_EACH (label, &scan->labels) {
        uint32_t index =
            label->certain ? nsp_functions_find(functions, label->target) : NSP_NO_FUNCTION;
        /* It may have turned out to be where a function starts. */
        if (index == NSP_NO_FUNCTION || functions->items[index].start == label->target)
            continue;
        bool is_goto = nsp_same_family(functions, index, label->function) &&
                       nsp_address_set_has(&scan->flow->instructions, label->target) &&
                       (nsp_address_set_has(&scan->flow->landing_pads, label->target) ||
                        functions->items[index].jumps_indirectly ||
                        functions->items[label->function].jumps_indirectly);
        if (!is_goto)
            forbid(functions, label->target, "the program takes an address inside it");
    }
}

/* Whether it is one load and a `ret`. */
static bool only_loads(const struct nsp_function *function)
{
    struct nsp_insn load;
    size_t size = function->end - function->start;
    return nsp_insn_decode(function->code, size, &load) && nsp_insn_is(&load, 0x8b) &&
           nsp_insn_rm(&load, function->code) == NSP_NO_REGISTER && load.length < size &&
           function->code[load.length] == 0xc3;
}

/* Assembly that tries an address, as HotSpot's SafeFetch does: a handler compares the place of a
 * fault with its start. Only the lack of an unwind entry tells it from a compiler's getter. */
static void forbid_trial_loads(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    if (functions->fdes.count * 2 <= functions->count)
        return;
    NSP_EACH (function, functions)
        if (function->is_leaf && nsp_address_set_has(&scan->flow->pointed_to, function->start) &&
            only_loads(function) && !nsp_functions_fde(functions, function->start))
            forbid(functions, function->start, "a handler may know its fault by the address");
}

void nsp_scan_follow_links(struct nsp_scan *scan)
{
    struct nsp_functions *functions = scan->functions;
    follow_unwind_table(scan);
    follow_pointers(scan);
    find_parts(scan);
    NSP_EACH (departure, &scan->flow->departures)
        if (departure->target)
            claim_part(functions, departure->function, departure->target);
    follow_tables(scan);
    nsp_scan_find_resume_points(scan);
    judge_labels(scan);
    forbid_trial_loads(scan);
    NSP_EACH (address, &scan->read) {
        nsp_address_set_add(&scan->flow->pointed_to, *address);
        forbid(functions, *address, "the program reads its bytes as data");
    }
    nsp_forbid_guarded_code(functions);
    NSP_EACH (function, functions) {
        struct nsp_function *parent =
            function->parent == NSP_NO_FUNCTION ? function : &functions->items[function->parent];
        if (!parent->hazard)
            parent->hazard = function->hazard;
    }
}
