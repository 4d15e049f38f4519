#include "jit/v8.h"

#include <xxhash.h>

#include "base/map.h"

#define ADDRESS_EXCESS 0x40
#define MOST_FREED_BYTES 16
#define MOST_PADDING 7
#define LONGEST_BYTECODE (1 << 24)
/* How many positions must fit a function of another script, if the code's own are not known. */
#define ENOUGH_AMID_UNKNOWNS 3

struct function {
    struct nsp_jit_function is;
    bool has_positions;
    /* While one piece of code is examined: */
    uint32_t fits; /* How many positions that nothing explains yet it has. */
    uint32_t frame;
    bool is_present;
};

/* One of the functions that have some position. */
struct claim {
    uint32_t function;
    uint32_t next; /* An index plus 1, or 0. */
};

struct nsp_v8 {
    struct nsp_jit_map *map;
    struct nsp_map scripts; /* By what freed memory leaves of their names. */
    struct NSP_VECTOR(struct function) functions;
    struct nsp_map function_numbers; /* Plus 1. */
    struct NSP_VECTOR(struct claim) claims;
    struct nsp_map first_claims; /* By position; plus 1. */
    struct nsp_map examined;     /* By the number of the code. */
};

struct nsp_v8 *nsp_v8_create(struct nsp_jit_map *map)
{
    struct nsp_v8 *v8 = nsp_alloc(1, sizeof *v8);
    v8->map = map;
    return v8;
}

void nsp_v8_destroy(struct nsp_v8 *v8)
{
    if (!v8)
        return;
    nsp_map_deinit(&v8->scripts);
    NSP_RELEASE(&v8->functions);
    nsp_map_deinit(&v8->function_numbers);
    NSP_RELEASE(&v8->claims);
    nsp_map_deinit(&v8->first_claims);
    nsp_map_deinit(&v8->examined);
    free(v8);
}

static uint64_t script_key(const char *name, size_t length)
{
    size_t freed = NSP_MIN(length, MOST_FREED_BYTES);
    return XXH3_64bits_withSeed(name + freed, length - freed, length);
}

static uint64_t position_key(struct nsp_jit_position at)
{
    return (uint64_t)at.line << 32 | at.column;
}

static void claim(struct nsp_v8 *v8, uint32_t function, struct nsp_jit_position at)
{
    uint32_t first = (uint32_t)nsp_map_get(&v8->first_claims, position_key(at));
    if (first && v8->claims.items[first - 1].function == function)
        return;
    NSP_PUSH(&v8->claims, {function, first});
    nsp_map_put(&v8->first_claims, position_key(at), v8->claims.count);
}

static uint32_t function_of(struct nsp_v8 *v8, const struct nsp_jit_code *code)
{
    /* The strings are the map's, so their addresses stand for them. */
    const struct nsp_jit_function *is = &code->function;
    uint64_t parts[] = {(uintptr_t)is->name, (uintptr_t)is->declared.file,
                        position_key(is->declared)};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    uint64_t number = nsp_map_get(&v8->function_numbers, key);
    if (number)
        return (uint32_t)(number - 1);
    NSP_PUSH(&v8->functions, {.is = *is});
    nsp_map_put(&v8->function_numbers, key, v8->functions.count);
    return (uint32_t)(v8->functions.count - 1);
}

void nsp_v8_declare(struct nsp_v8 *v8, const struct nsp_jit_code *code)
{
    const char *script = code->function.declared.file;
    if (script)
        nsp_map_put(&v8->scripts, script_key(script, strlen(script)), (uintptr_t)script);
}

static bool starts_entry(struct nsp_jit_fields rest, const struct nsp_jit_code *code)
{
    uint64_t most = code->kind == NSP_JIT_JS_BASELINE ? LONGEST_BYTECODE : code->size;
    return nsp_reader_left(&rest.bytes) > NSP_JITDUMP_ENTRY_SIZE &&
           nsp_jit_read_u64(&rest) - code->address <= most + ADDRESS_EXCESS;
}

static bool is_padding(struct nsp_reader rest)
{
    size_t left = nsp_reader_left(&rest);
    return left <= MOST_PADDING && !nsp_read_fixed(&rest, left);
}

/* A name ends at the first NUL after which the record goes on as it should. */
static const char *read_name(struct nsp_jit_fields *entries, const struct nsp_jit_code *code,
                             bool is_last, size_t *length)
{
    size_t start = entries->bytes.offset;
    do
        nsp_read_string(&entries->bytes);
    while (!entries->bytes.failed && entries->bytes.offset - start <= MOST_FREED_BYTES &&
           !(is_last ? is_padding(entries->bytes) : starts_entry(*entries, code)));
    *length = entries->bytes.offset - start - 1;
    return entries->bytes.failed ? NULL : (const char *)entries->bytes.data + start;
}

static const char *restore_script(struct nsp_v8 *v8, const struct nsp_jit_code *code,
                                  const char *name, size_t length)
{
    const char *own = code->function.declared.file;
    if (code->kind != NSP_JIT_PLAIN && !own)
        return NULL;
    uint64_t key = script_key(name, length);
    const char *known = nsp_map_get_pointer(&v8->scripts, key);
    if (known && !strcmp(known, name))
        return known;
    if (own && (!known || script_key(own, strlen(own)) == key))
        return own;
    return known ? known : nsp_jit_map_intern(v8->map, name, strlen(name));
}

bool nsp_v8_read_lines(struct nsp_v8 *v8, struct nsp_jit_fields *entries, uint64_t count,
                       const struct nsp_jit_code *code, struct nsp_jit_lines *lines)
{
    bool is_baseline = code->kind == NSP_JIT_JS_BASELINE;
    uint32_t function = is_baseline ? function_of(v8, code) : 0;
    if (is_baseline && v8->functions.items[function].has_positions)
        return true;
    if (is_baseline) {
        v8->functions.items[function].has_positions = true;
        claim(v8, function, code->function.declared);
    }
    struct nsp_jit_position at = {0};
    for (; count; count--) {
        if (!starts_entry(*entries, code))
            return false;
        uint64_t offset = nsp_jit_read_u64(entries) - code->address;
        offset -= NSP_MIN(offset, ADDRESS_EXCESS);
        at.line = nsp_jit_read_u32(entries);
        at.column = nsp_jit_read_u32(entries);
        size_t length = 0;
        const char *name = read_name(entries, code, count == 1, &length);
        if (!name)
            return false;
        if (is_baseline) {
            claim(v8, function, at);
            continue;
        }
        if (length != 1 || strcmp(name, NSP_JITDUMP_SAME_FILE) != 0)
            at.file = restore_script(v8, code, name, length);
        NSP_PUSH(lines, {(uint32_t)offset, NSP_JIT_NO_FRAME, at});
    }
    return true;
}

/* The functions that have a position: a cursor from `claims_of`, and then each of them or NULL. */
static uint32_t claims_of(const struct nsp_v8 *v8, uint64_t key)
{
    return (uint32_t)nsp_map_get(&v8->first_claims, key);
}

static struct function *next_claimant(const struct nsp_v8 *v8, uint32_t *cursor)
{
    if (!*cursor)
        return NULL;
    struct claim found = v8->claims.items[*cursor - 1];
    *cursor = found.next;
    return &v8->functions.items[found.function];
}

/* The function that is known to be in the code and has the position: `likeliest` if it can be. */
static struct function *explain(struct nsp_v8 *v8, uint64_t key, const struct function *likeliest)
{
    struct function *claimant = NULL, *found = NULL;
    for (uint32_t at = claims_of(v8, key); (claimant = next_claimant(v8, &at));) {
        if (claimant->is_present && (!found || claimant == likeliest))
            found = claimant;
    }
    return found;
}

struct keys NSP_VECTOR(uint64_t);

/* The function that has most of the `open` positions, which it leaves as those that are still to be
 * explained. NULL if none stands out. */
static struct function *best_fit(struct nsp_v8 *v8, struct keys *open, const struct function *own)
{
    size_t kept = 0;
    NSP_EACH (key, open)
        if (!explain(v8, *key, NULL))
            open->items[kept++] = *key;
    open->count = kept;

    struct function *claimant = NULL, *best = NULL;
    NSP_EACH (key, open)
        for (uint32_t at = claims_of(v8, *key); (claimant = next_claimant(v8, &at));)
            claimant->fits = 0;
    NSP_EACH (key, open)
        for (uint32_t at = claims_of(v8, *key); (claimant = next_claimant(v8, &at));)
            claimant->fits++;
    /* Of a position's claimants, one that another equals is never taken. */
    uint32_t best_score = 0;
    NSP_EACH (key, open) {
        struct function *leader = NULL;
        uint32_t top = 0;
        for (uint32_t at = claims_of(v8, *key); (claimant = next_claimant(v8, &at));) {
            bool is_near = claimant->is.declared.file == own->is.declared.file;
            if (!is_near && !own->has_positions && claimant->fits < ENOUGH_AMID_UNKNOWNS)
                continue;
            uint32_t score = 2 * claimant->fits + is_near;
            if (score >= top)
                leader = score > top ? claimant : NULL;
            top = NSP_MAX(top, score);
        }
        if (leader && top > best_score) {
            best = leader;
            best_score = top;
        }
    }
    return best;
}

static int by_value(const void *left, const void *right)
{
    return NSP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Each once. The first is where the function itself starts, which Node 18 gives nowhere else. */
static struct keys positions_in(const struct nsp_jit_code *code)
{
    struct keys keys = {0};
    for (size_t i = 0; i < code->line_count; i++)
        if (position_key(code->lines[i].at) != position_key(code->lines->at))
            NSP_PUSH(&keys, position_key(code->lines[i].at));
    NSP_SORT(&keys, by_value);
    size_t kept = 0;
    NSP_EACH (key, &keys)
        if (!kept || *key != keys.items[kept - 1])
            keys.items[kept++] = *key;
    keys.count = kept;
    return keys;
}

void nsp_v8_find_inlining(struct nsp_v8 *v8, const struct nsp_jit_code *code)
{
    if (code->kind != NSP_JIT_JS_OPTIMIZED || !code->line_count ||
        nsp_map_get(&v8->examined, code->number))
        return;
    nsp_map_put(&v8->examined, code->number, true);
    uint32_t own_number = function_of(v8, code);
    struct function *own = &v8->functions.items[own_number];
    own->is_present = true;
    own->frame = NSP_JIT_NO_FRAME;

    NSP_AUTO_VECTOR struct keys open = positions_in(code);
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct function *) inlined = {0};
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_jit_frame) frames = {0};
    for (struct function *found; (found = best_fit(v8, &open, own));) {
        found->is_present = true;
        found->frame = (uint32_t)frames.count;
        NSP_PUSH(&inlined, found);
        NSP_PUSH(&frames, {.function = found->is, .parent = NSP_JIT_NO_FRAME});
    }

    NSP_AUTO_FREE struct nsp_jit_line *lines =
        nsp_duplicate(code->lines, code->line_count * sizeof *lines);
    const struct function *last = own;
    for (size_t i = 0; i < code->line_count; i++) {
        const struct function *owner = explain(v8, position_key(lines[i].at), last);
        last = owner ? owner : own;
        lines[i].frame = last->frame;
        if (owner)
            lines[i].at.file = owner->is.declared.file;
    }
    own->is_present = false;
    NSP_EACH (function, &inlined)
        (*function)->is_present = false;
    nsp_jit_map_revise(v8->map, &(struct nsp_jit_code){.number = code->number,
                                                       .lines = lines,
                                                       .line_count = code->line_count,
                                                       .frames = frames.items,
                                                       .frame_count = (uint32_t)frames.count});
}
