#include "binary/code_owners.h"

#define PLT_ENTRY_SIZE 16 /* Of the larger kind. */

void nsp_code_owners_init(struct nsp_code_owners *owners, const struct nsp_elf *elf)
{
    *owners = (struct nsp_code_owners){.go = nsp_go_functions_of(elf)};
    nsp_functions_init(&owners->functions, elf, false);
    nsp_imports_read(elf, &owners->imports);
}

void nsp_code_owners_deinit(struct nsp_code_owners *owners)
{
    free(owners->stub_name);
    NSP_RELEASE(&owners->pointers);
    NSP_RELEASE(&owners->imports);
    nsp_functions_deinit(&owners->functions);
}

/* What a PLT entry that jumps through `slot` leads to, or NULL. */
static const char *destination_of(struct nsp_code_owners *owners, uint64_t slot)
{
    const struct nsp_import *import = nsp_imports_find(&owners->imports, slot);
    if (import)
        return import->name;
    /* A call of the file's own indirect function, which is named after its resolver. */
    if (!owners->pointers.count)
        nsp_code_pointers_read(owners->functions.elf, &owners->pointers);
    NSP_EACH (pointer, &owners->pointers) {
        uint32_t found = pointer->slot == slot
                             ? nsp_functions_find(&owners->functions, pointer->target)
                             : NSP_NO_FUNCTION;
        if (found != NSP_NO_FUNCTION && owners->functions.items[found].name_count)
            return owners->functions.items[found].names->name;
    }
    return NULL;
}

static struct nsp_code_owner stub_at(struct nsp_code_owners *owners, const struct nsp_range *plt,
                                     uint64_t address)
{
    const struct nsp_elf *elf = owners->functions.elf;
    uint64_t start = address - address % NSP_PLT_ALIGNMENT;
    struct nsp_code_owner owner = {".plt", plt->start, {start, start + NSP_PLT_ALIGNMENT}, true};
    if (!nsp_plt_slot(elf, start) && start >= plt->start + NSP_PLT_ALIGNMENT)
        start -= (start - plt->start) % PLT_ENTRY_SIZE;
    uint64_t slot = nsp_plt_slot(elf, start);
    const char *destination = slot ? destination_of(owners, slot) : NULL;
    if (destination) {
        free(owners->stub_name);
        owner.symbol = owners->stub_name = nsp_format("%s@plt", destination);
        owner.entry = start;
    }
    return owner;
}

/* Assembly may give code just a label, with no type or size. That reaches to the next symbol. One
 * with a dot in it is local to the label before, as NASM writes them. */
static bool find_labelled(const struct nsp_code_owners *owners, uint64_t address,
                          struct nsp_function *out)
{
    const struct nsp_functions *functions = &owners->functions;
    const struct nsp_symbols *symbols = &functions->symbols;
    const struct nsp_range *code = nsp_ranges_find(&owners->functions.elf->code, address);
    if (!code || !symbols->count)
        return false;
    size_t before = nsp_functions_count_before(functions, address);
    uint64_t least = NSP_MAX(code->start, before ? functions->items[before - 1].end : 0);
    *out = (struct nsp_function){.end = code->end, .name_count = 1};
    if (before < functions->count)
        out->end = NSP_MIN(out->end, functions->items[before].start);
    size_t last = nsp_last_at_most(symbols->items, symbols->count, sizeof *symbols->items, address);
    if (symbols->items[last].address > address)
        return false;
    if (last + 1 < symbols->count)
        out->end = NSP_MIN(out->end, symbols->items[last + 1].address);
    for (size_t i = last + 1; i-- > 0 && symbols->items[i].address >= least;) {
        const struct nsp_symbol *symbol = &symbols->items[i];
        if (out->names && symbol->address < out->start)
            break;
        if (strchr(symbol->name, '.'))
            continue;
        out->names = symbol;
        out->start = symbol->address;
    }
    return out->names && !out->names->is_object;
}

struct nsp_code_owner nsp_code_owner_find(struct nsp_code_owners *owners, uint64_t address)
{
    const struct nsp_range *plt = nsp_ranges_find(&owners->functions.elf->plt, address);
    if (plt)
        return stub_at(owners, plt, address);
    uint32_t found = nsp_functions_find(&owners->functions, address);
    struct nsp_range range;
    const char *name =
        found == NSP_NO_FUNCTION ? nsp_go_function_at(&owners->go, address, &range) : NULL;
    if (name)
        return (struct nsp_code_owner){name, range.start, range, false};
    struct nsp_function function;
    if (found != NSP_NO_FUNCTION)
        function = owners->functions.items[found];
    else if (!find_labelled(owners, address, &function))
        return (struct nsp_code_owner){.range = {address, address + 1}};
    return (struct nsp_code_owner){nsp_function_name(&function, &owners->made_name),
                                   function.start,
                                   {function.start, function.end},
                                   false};
}
