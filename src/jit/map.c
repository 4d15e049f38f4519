/* An interval tree with no pointers. A range belongs to the *node* of the roundest address in it,
 * so all of a node's ranges share that middle, and an address has one node to ask at each level. */
#include "jit/map.h"

#include <xxhash.h>

#include "base/map.h"
#include "base/vector.h"

#define CACHE_BITS 12

struct placement {
    uint64_t ns;
    uint64_t first, last;            /* Addresses. */
    const struct nsp_jit_code *code; /* NULL for an unload. */
    uint32_t order;
    /* The latest placement before it that reaches lower, and higher: an index plus 1, or 0. A
     * search thereby skips the many reloads of an address that it is not about. */
    uint32_t lower, higher;
};

struct node {
    struct placement *items; /* By time. */
    uint32_t count, capacity;
    uint32_t settled; /* How many are known to be in order, and have their links. */
};

/* What a search found, and the times for which that holds. */
struct answer {
    uint64_t address, from, until;
    struct nsp_jit_hit hit;
    uint32_t changes;
};

struct nsp_jit_map {
    struct NSP_VECTOR(struct nsp_jit_code *) codes;
    struct nsp_map strings;
    struct nsp_map nodes; /* By their middles. */
    uint64_t levels;      /* The lowest set bits of those. */
    uint32_t changes;
    struct answer *cache; /* Allocated by the first search. */
};

struct nsp_jit_map *nsp_jit_map_create(void)
{
    return nsp_alloc(1, sizeof(struct nsp_jit_map));
}

void nsp_jit_map_destroy(struct nsp_jit_map *map)
{
    if (!map)
        return;
    NSP_EACH (code, &map->codes) {
        free((void *)(*code)->lines);
        free((void *)(*code)->frames);
        free(*code);
    }
    NSP_RELEASE(&map->codes);
    NSP_EACH_ENTRY (entry, &map->nodes)
        free(((struct node *)nsp_entry_pointer(entry))->items);
    nsp_map_free_values(&map->nodes);
    nsp_map_free_values(&map->strings);
    free(map->cache);
    free(map);
}

const char *nsp_jit_map_intern(struct nsp_jit_map *map, const char *text, size_t length)
{
    uint64_t key = XXH3_64bits(text, length);
    char *copy = nsp_map_get_pointer(&map->strings, key);
    if (!copy) {
        copy = memcpy(nsp_alloc(length + 1, 1), text, length);
        nsp_map_put(&map->strings, key, (uintptr_t)copy);
    }
    return copy;
}

static void intern(struct nsp_jit_map *map, const char **text)
{
    if (*text)
        *text = nsp_jit_map_intern(map, *text, strlen(*text));
}

static void intern_function(struct nsp_jit_map *map, struct nsp_jit_function *function)
{
    intern(map, &function->name);
    intern(map, &function->declared.file);
}

/* Equal offsets keep their order, since the second key is where each stood. */
static int by_offset(const void *left, const void *right)
{
    const struct nsp_jit_line *const *a = left, *const *b = right;
    return (*a)->offset != (*b)->offset ? NSP_COMPARE((*a)->offset, (*b)->offset)
                                        : NSP_COMPARE(*a, *b);
}

static struct nsp_jit_line *sorted_copy(const struct nsp_jit_line *lines, size_t count)
{
    struct nsp_jit_line *copy = nsp_duplicate(lines, count * sizeof *lines);
    size_t rising = 1;
    while (rising < count && lines[rising - 1].offset <= lines[rising].offset)
        rising++;
    if (rising >= count)
        return copy;
    NSP_AUTO_VECTOR struct NSP_VECTOR(const struct nsp_jit_line *) order = {0};
    for (size_t i = 0; i < count; i++)
        NSP_PUSH(&order, &lines[i]);
    NSP_SORT(&order, by_offset);
    for (size_t i = 0; i < count; i++)
        copy[i] = *order.items[i];
    return copy;
}

static void copy_sources(struct nsp_jit_map *map, struct nsp_jit_code *to,
                         const struct nsp_jit_code *from)
{
    struct nsp_jit_line *lines =
        from->line_count ? sorted_copy(from->lines, from->line_count) : NULL;
    const char *given = NULL, *kept = NULL; /* Most lines have the file of the one before. */
    for (size_t i = 0; i < from->line_count; i++) {
        if (lines[i].at.file != given) {
            kept = given = lines[i].at.file;
            intern(map, &kept);
        }
        lines[i].at.file = kept;
    }
    struct nsp_jit_frame *frames =
        from->frame_count ? nsp_duplicate(from->frames, from->frame_count * sizeof *frames) : NULL;
    for (size_t i = 0; i < from->frame_count; i++) {
        intern_function(map, &frames[i].function);
        intern(map, &frames[i].call.file);
    }
    to->lines = lines;
    to->line_count = from->line_count;
    to->frames = frames;
    to->frame_count = from->frame_count;
}

void nsp_jit_map_revise(struct nsp_jit_map *map, const struct nsp_jit_code *better)
{
    struct nsp_jit_code *code = map->codes.items[better->number], old = *code;
    copy_sources(map, code, better);
    free((void *)old.lines);
    free((void *)old.frames);
}

static uint64_t middle_at(uint64_t address, uint64_t level)
{
    return (address & -level) | level;
}

static void place(struct nsp_jit_map *map, uint64_t ns, const struct nsp_jit_code *code,
                  uint64_t address, uint64_t size)
{
    if (!size)
        return;
    uint64_t last = address + NSP_MIN(size - 1, UINT64_MAX - address);
    uint64_t level = UINT64_C(1) << (63 - __builtin_clzll((address ^ last) | 1));
    uint64_t middle = middle_at(address, level);
    struct node *node = nsp_map_get_pointer(&map->nodes, middle);
    if (!node) {
        node = nsp_alloc(1, sizeof *node);
        nsp_map_put(&map->nodes, middle, (uintptr_t)node);
        map->levels |= level;
    }
    if (node->count == node->capacity) {
        node->capacity = NSP_MAX(1, 2 * node->capacity);
        node->items = nsp_resize(node->items, node->capacity, sizeof *node->items);
    }
    node->items[node->count++] = (struct placement){
        .ns = ns, .first = address, .last = last, .code = code, .order = ++map->changes};
}

const struct nsp_jit_code *nsp_jit_map_load(struct nsp_jit_map *map, uint64_t ns,
                                            const struct nsp_jit_code *code)
{
    size_t byte_count = code->bytes ? code->size : 0;
    struct nsp_jit_code *copy =
        nsp_resize(NULL, sizeof *copy + byte_count + code->eh_frame_size, 1);
    uint8_t *room = (uint8_t *)(copy + 1);
    *copy = *code;
    copy->number = (uint32_t)map->codes.count;
    if (code->bytes)
        copy->bytes = memcpy(room, code->bytes, byte_count);
    if (code->eh_frame)
        copy->eh_frame = memcpy(room + byte_count, code->eh_frame, code->eh_frame_size);
    intern_function(map, &copy->function);
    copy_sources(map, copy, code);
    NSP_PUSH(&map->codes, copy);
    place(map, ns, copy, copy->address, copy->size);
    return copy;
}

void nsp_jit_map_move(struct nsp_jit_map *map, uint64_t ns, const struct nsp_jit_code *code,
                      uint64_t address)
{
    place(map, ns, code, address, code->size);
}

void nsp_jit_map_unload(struct nsp_jit_map *map, uint64_t ns, uint64_t address, uint64_t size)
{
    place(map, ns, NULL, address, size);
}

static int by_time(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(a->ns, b->ns) : NSP_COMPARE(a->order, b->order);
}

/* How many of the first `count` are at or before `ns`. */
static size_t count_until(const struct placement *items, size_t count, uint64_t ns)
{
    size_t at = nsp_last_at_most(items, count, sizeof *items, ns);
    return at + (at < count && items[at].ns <= ns);
}

static void settle(struct node *node)
{
    struct placement *items = node->items;
    uint64_t earliest = UINT64_MAX;
    for (size_t i = node->settled; i < node->count; i++)
        earliest = NSP_MIN(earliest, items[i].ns);
    size_t from = count_until(items, node->settled, earliest);
    qsort(items + from, node->count - from, sizeof *items, by_time);
    for (size_t i = from; i < node->count; i++) {
        uint32_t lower = (uint32_t)i, higher = (uint32_t)i;
        while (lower && items[lower - 1].first >= items[i].first)
            lower = items[lower - 1].lower;
        while (higher && items[higher - 1].last <= items[i].last)
            higher = items[higher - 1].higher;
        items[i].lower = lower;
        items[i].higher = higher;
    }
    node->settled = node->count;
}

static bool covers(const struct placement *placement, uint64_t address)
{
    return placement->first <= address && address <= placement->last;
}

/* Of the node's first `count`. */
static const struct placement *last_cover(const struct node *node, size_t count, uint64_t address)
{
    while (count && !covers(&node->items[count - 1], address)) {
        const struct placement *miss = &node->items[count - 1];
        count = address < miss->first ? miss->lower : miss->higher;
    }
    return count ? &node->items[count - 1] : NULL;
}

static struct nsp_jit_hit hit_in(const struct placement *placement, uint64_t address)
{
    return placement ? (struct nsp_jit_hit){placement->code, address - placement->first}
                     : (struct nsp_jit_hit){0};
}

static struct node *node_at(const struct nsp_jit_map *map, uint64_t address, uint64_t levels)
{
    return nsp_map_get_pointer(&map->nodes, middle_at(address, levels & -levels));
}

static struct answer search(struct nsp_jit_map *map, uint64_t address, uint64_t ns)
{
    struct answer answer = {.address = address, .until = UINT64_MAX, .changes = map->changes};
    const struct placement *newest = NULL;
    for (uint64_t levels = map->levels; levels; levels &= levels - 1) {
        struct node *node = node_at(map, address, levels);
        if (!node)
            continue;
        if (node->settled < node->count)
            settle(node);
        size_t count = count_until(node->items, node->count, ns);
        if (count < node->count)
            answer.until = NSP_MIN(answer.until, node->items[count].ns - 1);
        const struct placement *found = last_cover(node, count, address);
        if (found && (!newest || by_time(found, newest) > 0))
            newest = found;
    }
    answer.from = newest ? newest->ns : 0;
    answer.hit = hit_in(newest, address);
    return answer;
}

/* The nodes are settled, since a search has just been made. */
static struct nsp_jit_hit look_ahead(const struct nsp_jit_map *map, uint64_t address, uint64_t ns)
{
    uint64_t limit = ns + NSP_MIN(NSP_JIT_MOST_LATE_NS, UINT64_MAX - ns);
    const struct placement *next = NULL;
    for (uint64_t levels = map->levels; levels; levels &= levels - 1) {
        const struct node *node = node_at(map, address, levels);
        const struct placement *last =
            node ? last_cover(node, count_until(node->items, node->count, limit), address) : NULL;
        if (!last)
            continue;
        const struct placement *at = node->items + count_until(node->items, node->count, ns);
        while (at <= last && !(at->code && covers(at, address)))
            at++;
        if (at <= last && (!next || by_time(at, next) < 0))
            next = at;
    }
    return hit_in(next, address);
}

struct nsp_jit_hit nsp_jit_map_find(struct nsp_jit_map *map, uint64_t address, uint64_t ns)
{
    if (!map->changes)
        return (struct nsp_jit_hit){0};
    if (!map->cache)
        map->cache = nsp_alloc(1 << CACHE_BITS, sizeof *map->cache);
    struct answer *answer = &map->cache[address * 0x9e3779b97f4a7c15U >> (64 - CACHE_BITS)];
    if (answer->address != address || answer->changes != map->changes || ns < answer->from ||
        ns > answer->until)
        *answer = search(map, address, ns);
    if (answer->hit.code)
        return answer->hit;
    return answer->until == UINT64_MAX ? (struct nsp_jit_hit){0} : look_ahead(map, address, ns);
}

size_t nsp_jit_map_count(const struct nsp_jit_map *map)
{
    return map->codes.count;
}

const struct nsp_jit_code *nsp_jit_map_code(const struct nsp_jit_map *map, size_t number)
{
    return map->codes.items[number];
}
