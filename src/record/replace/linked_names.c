/* Finds the one function that a user means by a name. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "record/replace/linked_files.h"
#include "text/globs.h"
#include "text/names.h"
#include "text/near_names.h"
#include "text/text.h"

enum {
    MOST_CANDIDATES = 6
};

struct search {
    const char *name;
    char *word;       /* What any symbol for that name contains, so few need demangling. */
    uint64_t address; /* For `sub_ADDRESS`, or 0. */
    struct NSP_VECTOR(struct nsp_linked_function) matches;
    struct nsp_linked_function copy; /* The first that has only a suffix too many. */
};

static void search_deinit(struct search *search)
{
    free(search->word);
    NSP_RELEASE(&search->matches);
}

/* Mangling spells out an identifier, except in an operator or the standard library. */
static char *word_of(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_')
        length++;
    bool is_spelled = !nsp_starts_with(name, "operator") && !nsp_starts_with(name, "std::");
    return nsp_format("%.*s", is_spelled ? (int)length : 0, name);
}

static bool is_copy(const char *symbol)
{
    return symbol[nsp_name_stem_length(symbol)];
}

static void offer(struct search *search, struct nsp_linked_file *file,
                  const struct nsp_symbol *symbol)
{
    if (!strstr(symbol->name, search->word))
        return;
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings spellings = {0};
    nsp_add_spellings(&spellings, symbol->name, strchr(search->name, '('));
    if (!nsp_strings_contain(&spellings, search->name))
        return;
    struct nsp_linked_function function = {file, symbol->address, symbol->name,
                                           symbol->is_resolver};
    if (is_copy(symbol->name) && !is_copy(search->name)) {
        if (!search->copy.file && !strstr(symbol->name, ".cold"))
            search->copy = function;
        return;
    }
    NSP_EACH (match, &search->matches)
        if (nsp_same_function(*match, function))
            return;
    NSP_PUSH(&search->matches, function);
}

static void offer_all(struct search *search, struct nsp_linked_file *file)
{
    NSP_EACH (function, nsp_linked_functions(file)) {
        const struct nsp_symbol *best = function->name_count ? function->names : NULL;
        if (function->start == search->address && !search->matches.count)
            NSP_PUSH(&search->matches,
                     {file, function->start, best ? best->name : "", best && best->is_resolver});
        for (uint32_t i = 0; i < function->name_count; i++)
            offer(search, file, &function->names[i]);
    }
}

static void offer_exports(struct search *search, struct nsp_linked_file *file)
{
    NSP_EACH (export, &file->exports)
        if (export->is_default)
            offer(search, file, &export->symbol);
}

static bool offers_all(const struct nsp_linked_file *file)
{
    return file->is_added || file->is_program;
}

static struct nsp_error *refuse_unknown(const struct nsp_linked_files *files,
                                        const struct search *search)
{
    struct nsp_near_names near = {.glob = search->name};
    NSP_EACH (file, files) {
        if (!offers_all(*file))
            continue;
        NSP_EACH (function, nsp_linked_functions(*file)) {
            NSP_AUTO_FREE char *name =
                function->name_count ? nsp_name_plain(function->names->name) : NULL;
            if (name)
                nsp_near_names_offer(&near, name);
        }
    }
    NSP_AUTO_FREE char *suggestion = nsp_near_names_finish(&near);
    struct nsp_error *err =
        nsp_error_create("no function is named '%s'%s", search->name, suggestion);
    err->code = ENOENT;
    return err;
}

static struct nsp_error *refuse_ambiguous(const struct search *search)
{
    NSP_AUTO_FREE char *list = NULL;
    for (size_t i = 0; i < NSP_MIN(search->matches.count, MOST_CANDIDATES); i++) {
        const struct nsp_linked_function *match = &search->matches.items[i];
        NSP_AUTO_FREE char *typed = nsp_name_typed(match->symbol);
        nsp_text_append(&list, ", ", "'%s' (sub_%" PRIx64 " in %s)", typed, match->address,
                        basename(match->file->elf->path));
    }
    return nsp_error_create("'%s' names %zu functions: %s%s; give one's parameters, or its sub_ "
                            "name",
                            search->name, search->matches.count, list,
                            search->matches.count > MOST_CANDIDATES ? " and others" : "");
}

static uint64_t address_in(const char *name)
{
    char *end = NULL;
    uint64_t address =
        nsp_starts_with(name, "sub_") ? strtoull(name + strlen("sub_"), &end, 16) : 0;
    return end && !*end ? address : 0;
}

struct nsp_error *nsp_linked_function_find(const struct nsp_linked_files *files, const char *name,
                                           bool any_copy, struct nsp_linked_function *found)
{
    NSP_CLEANUP(search_deinit)
    struct search search = {.name = name, .word = word_of(name), .address = address_in(name)};
    NSP_EACH (file, files)
        if (!search.matches.count && !search.copy.file)
            (offers_all(*file) ? offer_all : offer_exports)(&search, *file);
    bool is_offered = search.matches.count || search.copy.file;
    NSP_EACH (file, files)
        if (!is_offered && !offers_all(*file))
            offer_all(&search, *file);

    if (search.matches.count > 1)
        return refuse_ambiguous(&search);
    if (!search.matches.count && !search.copy.file)
        return refuse_unknown(files, &search);
    if (!search.matches.count && !any_copy) {
        NSP_AUTO_FREE char *copy = nsp_name_plain(search.copy.symbol);
        return nsp_error_create("the compiler kept '%s' only as '%s', which may take other "
                                "arguments; name that, or build it with __attribute__((noipa))",
                                name, copy);
    }
    *found = search.matches.count ? search.matches.items[0] : search.copy;
    return NULL;
}

void nsp_linked_copies(struct nsp_linked_function function, struct nsp_symbols *copies)
{
    size_t stem = nsp_name_stem_length(function.symbol);
    NSP_EACH (symbol, &nsp_linked_functions(function.file)->symbols)
        if (stem && symbol->address != function.address &&
            !strncmp(symbol->name, function.symbol, stem) && symbol->name[stem] == '.')
            NSP_PUSH(copies, *symbol);
}
