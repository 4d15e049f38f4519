#include "binary/functions.h"

#include <inttypes.h>
#include <stdio.h>

#include "binary/outlined.h"
#include "text/globs.h"

/* Walks the symbols and the FDEs together, in order of address. */
struct walk {
    struct nsp_functions *functions;
    size_t symbol, fde;
    uint64_t sized_end; /* Of the last function whose symbol gave its size. */
};

static uint64_t next_address(const struct walk *walk)
{
    const struct nsp_functions *all = walk->functions;
    uint64_t symbol =
        walk->symbol < all->symbols.count ? all->symbols.items[walk->symbol].address : UINT64_MAX;
    uint64_t fde =
        walk->fde < all->fdes.count ? all->fdes.items[walk->fde].range.start : UINT64_MAX;
    return NSP_MIN(symbol, fde);
}

/* Consumes what starts at `address`, and adds a function if that is one. */
static void visit(struct walk *walk, uint64_t address, struct nsp_range code)
{
    struct nsp_functions *all = walk->functions;
    struct nsp_function function = {.start = address, .limit = code.end};
    bool is_function = false;
    bool is_object = false;
    uint64_t size = 0;
    for (; walk->symbol < all->symbols.count; walk->symbol++) {
        const struct nsp_symbol *symbol = &all->symbols.items[walk->symbol];
        if (symbol->address != address)
            break;
        if (!function.name_count++)
            function.names = symbol;
        is_function |= symbol->is_function;
        is_object |= symbol->is_object;
        if (symbol->is_function)
            size = NSP_MAX(size, symbol->size);
    }
    const struct nsp_fde *fde = NULL;
    for (; walk->fde < all->fdes.count && all->fdes.items[walk->fde].range.start == address;)
        fde = &all->fdes.items[walk->fde++];
    if (!nsp_range_holds(code, address))
        return;

    struct nsp_function *previous = all->count ? &NSP_LAST(all) : NULL;
    if (is_object && !is_function && previous && address < previous->end) {
        if (address < walk->sized_end)
            previous->hazard = "it has data among its instructions";
        else
            previous->end = address;
    }
    /* Assembly may describe one function with several FDEs. A signal trampoline's starts early. */
    if (!is_function && (!fde || fde->signal_frame || address < walk->sized_end))
        return;

    if (previous) {
        previous->limit = NSP_MIN(previous->limit, address);
        previous->end = NSP_MIN(previous->end, address);
    }
    function.end = size ? address + NSP_MIN(size, code.end - address)
                        : (fde ? NSP_MIN(fde->range.end, code.end) : code.end);
    walk->sized_end = size ? function.end : 0;
    function.code = nsp_elf_reader_at(all->elf, address).data;
    function.parent = (uint32_t)all->count;
    NSP_PUSH(all, function);
}

void nsp_functions_init(struct nsp_functions *functions, const struct nsp_elf *elf,
                        bool exported_only)
{
    *functions = (struct nsp_functions){.elf = elf};
    nsp_symbols_read(elf, exported_only, &functions->symbols);
    nsp_fdes_read(elf, &functions->fdes);
    NSP_RESERVE(functions, functions->fdes.count + functions->fdes.count / 16);
    struct walk walk = {.functions = functions};
    NSP_EACH (code, &elf->code)
        for (uint64_t address; (address = next_address(&walk)) < code->end;)
            visit(&walk, address, *code);
    if (!exported_only)
        nsp_outlined_name(functions);
}

static int compare_symbols(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_symbol *)a)->address,
                       ((const struct nsp_symbol *)b)->address);
}

static struct nsp_function function_at(const struct nsp_functions *functions,
                                       struct nsp_range range)
{
    const struct nsp_symbols *symbols = &functions->symbols;
    const struct nsp_symbol *name = NSP_SEARCH(symbols, compare_symbols, {.address = range.start});
    while (name && name > symbols->items && name[-1].address == range.start)
        name--;
    return (struct nsp_function){.start = range.start,
                                 .end = range.end,
                                 .limit = nsp_ranges_find(&functions->elf->code, range.start)->end,
                                 .code = nsp_elf_reader_at(functions->elf, range.start).data,
                                 .names = name,
                                 .name_count = name != NULL};
}

uint32_t *nsp_functions_add(struct nsp_functions *functions, const struct nsp_ranges *extra)
{
    uint32_t *numbers = nsp_alloc(functions->count, sizeof *numbers);
    size_t old = functions->count;
    size_t added = extra->count;
    NSP_RESERVE(functions, added);
    functions->count += added;
    for (size_t at = functions->count; at-- > 0;) {
        struct nsp_function *function = &functions->items[at];
        if (added && (!old || extra->items[added - 1].start > functions->items[old - 1].start)) {
            *function = function_at(functions, extra->items[--added]);
        } else {
            *function = functions->items[--old];
            numbers[old] = (uint32_t)at;
        }
        function->parent = (uint32_t)at;
        if (at + 1 < functions->count)
            function->limit = NSP_MIN(function->limit, function[1].start);
        function->end = NSP_MIN(function->end, function->limit);
    }
    return numbers;
}

void nsp_functions_keep_names(struct nsp_functions *functions, bool named)
{
    size_t size = 0;
    NSP_EACH (function, functions) {
        function->name_count = named && function->name_count;
        size += function->name_count ? strlen(function->names->name) + 1 : 0;
    }
    char *text = functions->kept_names = nsp_resize(NULL, size, 1);
    struct nsp_symbols kept = {0};
    NSP_RESERVE(&kept, named ? functions->count : 0);
    NSP_EACH (function, functions) {
        if (!function->name_count)
            continue;
        kept.items[kept.count] = (struct nsp_symbol){.address = function->start, .name = text};
        text = stpcpy(text, function->names->name) + 1;
        function->names = &kept.items[kept.count++];
    }
    NSP_RELEASE(&functions->symbols);
    NSP_RELEASE(&functions->fdes);
    functions->symbols = kept;
}

void nsp_functions_deinit(struct nsp_functions *functions)
{
    free(functions->kept_names);
    nsp_strings_release(&functions->unproven);
    nsp_strings_release(&functions->made_names);
    NSP_RELEASE(&functions->symbols);
    NSP_RELEASE(&functions->fdes);
    NSP_RELEASE(functions);
}

size_t nsp_functions_count_before(const struct nsp_functions *functions, uint64_t address)
{
    size_t at =
        nsp_last_at_most(functions->items, functions->count, sizeof *functions->items, address);
    return at + (functions->count && functions->items[at].start <= address);
}

uint32_t nsp_functions_find(const struct nsp_functions *functions, uint64_t address)
{
    size_t before = nsp_functions_count_before(functions, address);
    return before && address < functions->items[before - 1].end ? (uint32_t)before - 1
                                                                : NSP_NO_FUNCTION;
}

size_t nsp_functions_share_out(const struct nsp_functions *functions,
                               uint32_t bounds[NSP_MOST_WORKERS + 1])
{
    enum {
        LEAST_BYTES = 64 * 1024
    };
    uint64_t total = 0;
    NSP_EACH (function, functions)
        total += function->hazard ? 0 : function->end - function->start;
    size_t pieces = nsp_parallel_pieces(total, LEAST_BYTES);
    uint32_t index = bounds[0] = 0;
    uint64_t bytes = 0;
    for (size_t piece = 1; piece < pieces; piece++) {
        for (; bytes < total / pieces * piece; index++)
            bytes += functions->items[index].hazard
                         ? 0
                         : functions->items[index].end - functions->items[index].start;
        /* Functions that are packed tight may need one another's room. */
        bounds[piece] = index;
        for (uint32_t i = index; i < NSP_MIN(functions->count, index + 64); i++)
            if (functions->items[i].end - functions->items[i].start >= 256) {
                bounds[piece] = i + 1;
                break;
            }
        bounds[piece] = NSP_MAX(bounds[piece], bounds[piece - 1]);
    }
    bounds[pieces] = (uint32_t)functions->count;
    return pieces;
}

uint64_t nsp_functions_symbol(const struct nsp_functions *functions, const char *name)
{
    NSP_EACH (symbol, &functions->symbols)
        if (strcmp(symbol->name, name) == 0)
            return symbol->address;
    return 0;
}

const struct nsp_fde *nsp_functions_fde(const struct nsp_functions *functions, uint64_t address)
{
    return nsp_fdes_find(&functions->fdes, address);
}

enum nsp_stack_top nsp_functions_stack_top(const struct nsp_functions *functions, uint64_t address)
{
    const struct nsp_fde *fde = nsp_functions_fde(functions, address);
    return fde ? nsp_fde_stack_top(functions->elf, fde, address) : NSP_STACK_UNKNOWN;
}

const char *nsp_function_name(const struct nsp_function *function, struct nsp_made_name *spare)
{
    if (function->name_count)
        return function->names->name;
    snprintf(spare->text, sizeof spare->text, "sub_%" PRIx64, function->start);
    return spare->text;
}

void nsp_function_add_spellings(const struct nsp_function *function, struct nsp_strings *spellings,
                                bool typed)
{
    struct nsp_made_name spare;
    nsp_add_spellings(spellings, nsp_function_name(function, &spare), typed);
    for (uint32_t alias = 1; alias < function->name_count; alias++)
        nsp_add_spellings(spellings, function->names[alias].name, false);
}
