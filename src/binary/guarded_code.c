#include "binary/guarded_code.h"

#include <fnmatch.h>

/* A tool is static, has a place of its own, and is usually stripped. */
static bool is_valgrind_tool(const struct nsp_elf *elf)
{
    enum {
        TOOL_ADDRESS = 0x58000000
    };
    static const char variable[] = "VALGRIND_LAUNCHER";
    if (elf->interpreter || elf->extent.start != TOOL_ADDRESS)
        return false;
    NSP_EACH (segment, &elf->segments)
        if (memmem(segment->data, segment->file_size, variable, sizeof variable - 1))
            return true;
    return false;
}

/* Mono looks for an assembly's compiled code under these names. */
static bool is_mono_image(const struct nsp_elf *elf)
{
    return !fnmatch("*.dll.so", elf->path, 0) || !fnmatch("*.exe.so", elf->path, 0);
}

const char *nsp_reason_to_leave(const struct nsp_elf *elf)
{
    struct nsp_range unused;
    if (nsp_elf_section(elf, ".go.buildinfo", &unused) ||
        nsp_elf_section(elf, ".gopclntab", &unused))
        return "Go moves its stacks, and stops if it finds itself outside its own code";
    if (is_valgrind_tool(elf))
        return "Valgrind emulates some of its own code";
    if (is_mono_image(elf))
        return "Mono knows a null reference by the address of the instruction that faults";
    if (elf->text_relocations)
        return "the loader rewrites its code (it has text relocations)";
    return NULL;
}

static void forbid_between(struct nsp_functions *functions, const char *first, const char *last,
                           const char *hazard)
{
    uint64_t start = nsp_functions_symbol(functions, first);
    uint64_t end = start ? nsp_functions_symbol(functions, last) : 0;
    for (size_t i = 0; end && i < functions->count; i++)
        if (functions->items[i].start >= start && functions->items[i].start < end)
            functions->items[i].hazard = hazard;
}

static void forbid_v8_builtins(struct nsp_functions *functions)
{
    if (!nsp_functions_symbol(functions, "Builtins_Abort"))
        return;
    NSP_EACH (function, functions)
        for (uint32_t i = 0; i < function->name_count; i++)
            if (nsp_starts_with(function->names[i].name, "Builtins_"))
                function->hazard = "V8 copies and checksums its builtins";
}

/* `lea -SIZE(%rsp), %r10; cmp LIMIT(%r14), %r10`, by which OCaml 5 asks for a larger stack. */
static bool checks_ocaml_stack(const struct nsp_function *function)
{
    return function->end - function->start > 12 &&
           memcmp(function->code, "\x4c\x8d\x94\x24", 4) == 0 &&
           memcmp(function->code + 8, "\x4d\x3b\x56", 3) == 0;
}

/* 1 for the label before a unit of OCaml's code, -1 for the one after it, and otherwise 0. */
static int ocaml_bracket(const char *name)
{
    return !fnmatch("caml*[._$]code_begin", name, 0) - !fnmatch("caml*[._$]code_end", name, 0);
}

/* Its stacks lie in the heap with 256 bytes to spare, and a hook that starts a block needs more.
 * The runtime's C runs on the thread's own stack, but only symbols tell it from the rest. */
static void forbid_ocaml_5(struct nsp_functions *functions)
{
    bool checks = false;
    NSP_EACH (function, functions)
        checks |= checks_ocaml_stack(function);
    if (!checks)
        return;
    const struct nsp_symbols *symbols = &functions->symbols;
    bool has_brackets = false;
    NSP_EACH (symbol, symbols)
        has_brackets = has_brackets || ocaml_bracket(symbol->name);
    size_t next = 0;
    int open_units = 0;
    NSP_EACH (function, functions) {
        for (; next < symbols->count && symbols->items[next].address <= function->start; next++)
            open_units += ocaml_bracket(symbols->items[next].name);
        if (open_units > 0 || !has_brackets)
            function->hazard = "OCaml 5 leaves no room on its stacks for a hook";
    }
}

void nsp_forbid_guarded_code(struct nsp_functions *functions)
{
    const char *fips = "a FIPS module checks its own code";
    forbid_between(functions, "BORINGSSL_bcm_text_start", "BORINGSSL_bcm_text_end", fips);
    forbid_between(functions, "FIPS_text_start", "FIPS_text_end", fips);
    forbid_between(functions, "wolfCrypt_FIPS_first", "wolfCrypt_FIPS_last", fips);
    forbid_v8_builtins(functions);
    forbid_ocaml_5(functions);
}
