#include "analysis/counterparts.h"

#include <limits.h>

#include "base/map.h"
#include "text/names.h"

/* What two functions of one name must also share. */
struct test {
    bool module;
    unsigned path_parts; /* The last ones of the source file's path. */
};

/* From the strictest down. Each pairs only those that it leaves no doubt about. */
static const struct test tests[] = {
    {true, UINT_MAX}, {false, UINT_MAX}, {false, 3}, {false, 2}, {true, 1}, {false, 1}, {true, 0},
};

/* The functions of one side that not even the strictest test tells apart. */
struct family {
    uint64_t name;
    const char *module, *file;
    uint32_t number; /* Counted from 1, once it has one. */
};

struct families NSP_VECTOR(struct family);

static bool is_nameless(const struct nsp_trace_function *function)
{
    if (!nsp_starts_with(function->symbol, "sub_"))
        return false;
    char *end = NULL;
    return strtoull(function->symbol + strlen("sub_"), &end, 16) == function->address && !*end;
}

bool nsp_is_unmatchable(const struct nsp_catalog *catalog, uint32_t function,
                        const struct nsp_catalog *other)
{
    if (!is_nameless(&catalog->functions.items[function]))
        return false;
    const char *build_id =
        catalog->modules.items[catalog->functions.items[function].module].build_id;
    NSP_EACH (module, &other->modules)
        if (*build_id && !strcmp(module->build_id, build_id))
            return false;
    return true;
}

bool nsp_is_split_off(const struct nsp_trace_function *function)
{
    const char *suffixes = function->symbol + nsp_name_stem_length(function->symbol);
    return strstr(suffixes, ".part") || strstr(suffixes, ".cold");
}

char *nsp_symbol_stem(const struct nsp_trace_function *function)
{
    return nsp_format("%.*s", (int)nsp_name_stem_length(function->symbol), function->symbol);
}

static uint64_t name_of(const struct nsp_catalog *catalog,
                        const struct nsp_trace_function *function, size_t side)
{
    NSP_AUTO_FREE char *name = NULL;
    const char *build_id = catalog->modules.items[function->module].build_id;
    if (!is_nameless(function)) {
        NSP_AUTO_FREE char *stem = nsp_symbol_stem(function);
        name = nsp_name_typed(stem);
    } else if (*build_id) {
        name = nsp_format("%s of build %s", function->symbol, build_id);
    } else {
        name = nsp_format("%s of side %zu", function->symbol, side);
    }
    return nsp_map_key_of(name);
}

static const char *path_end(const char *path, unsigned parts)
{
    const char *start = path + strlen(path);
    while (parts && start > path)
        parts -= *--start == '/';
    return start + (*start == '/');
}

static uint64_t key_of(const struct family *family, struct test test)
{
    return family->name + 3 * nsp_map_key_of(test.module ? family->module : "") +
           5 * nsp_map_key_of(path_end(family->file, test.path_parts));
}

/* Sets each function's entry in `places` to its family's index. */
static struct families gather(const struct nsp_catalog *catalog, size_t side, uint32_t *places)
{
    struct families families = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map known = {0};
    NSP_EACH (function, &catalog->functions) {
        struct family family = {.name = name_of(catalog, function, side),
                                .module = basename(catalog->modules.items[function->module].path),
                                .file = function->file};
        uint64_t key = key_of(&family, tests[0]), found = nsp_map_get(&known, key);
        if (!found) {
            NSP_PUSH(&families, family);
            nsp_map_put(&known, key, found = families.count);
        }
        *places++ = (uint32_t)found - 1;
    }
    return families;
}

#define SEVERAL UINT64_MAX

/* From the key of each family that has no number to its index plus 1, or to SEVERAL. */
static struct nsp_map index_unpaired(const struct families *families, struct test test)
{
    struct nsp_map index = {0};
    for (size_t i = 0; i < families->count; i++) {
        if (families->items[i].number)
            continue;
        uint64_t key = key_of(&families->items[i], test);
        nsp_map_put(&index, key, nsp_map_get(&index, key) ? SEVERAL : i + 1);
    }
    return index;
}

static void pair_up(struct families families[NSP_SIDES], struct test test, size_t *count)
{
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map old = index_unpaired(&families[NSP_OLD], test);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map new = index_unpaired(&families[NSP_NEW], test);
    NSP_EACH (family, &families[NSP_OLD]) {
        uint64_t key = key_of(family, test), found = nsp_map_get(&new, key);
        if (!family->number && found && found <= families[NSP_NEW].count &&
            nsp_map_get(&old, key) != SEVERAL)
            family->number = families[NSP_NEW].items[found - 1].number = (uint32_t)++ * count;
    }
}

/* Namesakes that are left on both sides count as one, as when only one build has debug information.
 */
static void number_the_rest(struct families families[NSP_SIDES], size_t *count)
{
    static const struct test by_name = {0};
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map old = index_unpaired(&families[NSP_OLD], by_name);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map new = index_unpaired(&families[NSP_NEW], by_name);
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map shared = {0};
    for (size_t side = 0; side < NSP_SIDES; side++) {
        NSP_EACH (family, &families[side]) {
            if (family->number)
                continue;
            uint64_t key = key_of(family, by_name), number = nsp_map_get(&shared, key);
            family->number = (uint32_t)(number ? number : ++*count);
            if (nsp_map_get(&old, key) && nsp_map_get(&new, key))
                nsp_map_put(&shared, key, family->number);
        }
    }
}

struct nsp_counterparts nsp_counterparts_find(const struct nsp_catalog *const catalogs[NSP_SIDES])
{
    struct nsp_counterparts found = {0};
    struct families families[NSP_SIDES];
    for (size_t side = 0; side < NSP_SIDES; side++) {
        found.numbers[side] = nsp_alloc(catalogs[side]->functions.count, sizeof(uint32_t));
        families[side] = gather(catalogs[side], side, found.numbers[side]);
    }
    for (size_t i = 0; i < NSP_LENGTH(tests); i++)
        pair_up(families, tests[i], &found.count);
    number_the_rest(families, &found.count);
    for (size_t side = 0; side < NSP_SIDES; side++) {
        uint32_t *numbers = found.numbers[side];
        for (size_t i = 0; families[side].items && i < catalogs[side]->functions.count; i++)
            numbers[i] = families[side].items[numbers[i]].number - 1;
        NSP_RELEASE(&families[side]);
    }
    return found;
}

void nsp_counterparts_deinit(struct nsp_counterparts *counterparts)
{
    free(counterparts->numbers[NSP_OLD]);
    free(counterparts->numbers[NSP_NEW]);
}
