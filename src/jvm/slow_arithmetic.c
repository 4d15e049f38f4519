#include "jvm/slow_arithmetic.h"

#include "x86/idioms.h"

enum {
    LONGEST_INSTRUCTION = 15,
    NEAR_RECORDS = 3,
    DIVIDE = 0x5e, /* In the map 0F, as is the next. */
    SQUARE_ROOT = 0x51,
};

/* The bytecodes that can have become an instruction; zeros for a quick one. */
struct origins {
    uint8_t first, second;
};

/* With or without a VEX or EVEX prefix; 0 if it is in another map. */
static uint8_t opcode_in_0f(const struct nsp_insn *insn, const uint8_t *code)
{
    if (insn->map == NSP_MAP_0F)
        return insn->opcode;
    if (code[0] == 0xc5)
        return code[2];
    if (code[0] == 0xc4 && (code[1] & 0x1f) == 1)
        return code[3];
    return code[0] == 0x62 && (code[1] & 7) == 1 ? code[4] : 0;
}

static struct origins origins_at(int memory, uint64_t address)
{
    enum {
        IDIV = 0x6c,
        LDIV,
        FDIV,
        DDIV,
        IREM,
        LREM,
        INVOKESTATIC = 0xb8,
        REX_W = 8,
    };
    uint8_t code[LONGEST_INSTRUCTION];
    struct nsp_insn insn;
    if (!nsp_jvm_copy(memory, address, code, sizeof code) ||
        !nsp_insn_decode(code, sizeof code, &insn))
        return (struct origins){0};
    if (nsp_insn_is_division(&insn, code))
        return insn.rex & REX_W ? (struct origins){LDIV, LREM} : (struct origins){IDIV, IREM};
    if (opcode_in_0f(&insn, code) == DIVIDE)
        return (struct origins){FDIV, DDIV};
    return opcode_in_0f(&insn, code) == SQUARE_ROOT ? (struct origins){INVOKESTATIC, INVOKESTATIC}
                                                    : (struct origins){0};
}

/* 0 if it varies. From 0xcb on they are HotSpot's own, each in place of one of the same length. */
static unsigned bytecode_length(uint8_t bytecode)
{
    static const struct {
        uint8_t first, last, length;
    } others[] = {
        {0x10, 0x10, 2}, {0x11, 0x11, 3}, {0x12, 0x12, 2}, {0x13, 0x14, 3}, {0x15, 0x19, 2},
        {0x36, 0x3a, 2}, {0x84, 0x84, 3}, {0x99, 0xa8, 3}, {0xa9, 0xa9, 2}, {0xaa, 0xab, 0},
        {0xb2, 0xb8, 3}, {0xb9, 0xba, 5}, {0xbb, 0xbb, 3}, {0xbc, 0xbc, 2}, {0xbd, 0xbd, 3},
        {0xc0, 0xc1, 3}, {0xc4, 0xc4, 0}, {0xc5, 0xc5, 4}, {0xc6, 0xc7, 3}, {0xc8, 0xc9, 5},
        {0xca, 0xca, 0}, {0xcb, 0xdb, 3}, {0xe0, 0xe2, 2}, {0xe3, 0xe3, 3}, {0xe4, 0xe5, 0},
        {0xe6, 0xe6, 2}, {0xe7, 0xe7, 3}, {0xe9, 0xeb, 3}, {0xed, 0xed, 2}, {0xee, 0xff, 0},
    };
    for (size_t i = 0; i < NSP_LENGTH(others); i++)
        if (bytecode >= others[i].first && bytecode <= others[i].last)
            return others[i].length;
    return 1;
}

/* The lines that have one of the origins. */
struct finding {
    uint32_t line; /* One of them, or 0. */
    bool has_several;
    bool may_be_own; /* The level's own line has one, or a call, which may have been inlined. */
};

static bool is_call(uint8_t bytecode)
{
    return (bytecode >= 0xb6 && bytecode <= 0xba) || bytecode == 0xe3 || bytecode == 0xe9;
}

static struct finding search(int memory, struct nsp_jvm_level level, struct origins origins)
{
    const struct nsp_jvm_method *method = level.method;
    size_t size = method->bytecodes.end - method->bytecodes.start;
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(size + 1, 1);
    NSP_AUTO_FREE uint32_t *starts = nsp_alloc(size + 1, sizeof *starts); /* Of lines. */
    struct finding found = {0};
    if (method->is_gone || !nsp_jvm_copy(memory, method->bytecodes.start, bytes, size))
        return found;
    NSP_EACH (line, &method->lines)
        starts[NSP_MIN(line->bytecode, size)] = line->line;
    /* Each line starts with a bytecode, so one of unknown length hides only the rest of its own. */
    uint32_t line = 0;
    for (size_t at = 0, next = 0; at < size; at++) {
        line = starts[at] ? starts[at] : line;
        if (!starts[at] && at != next)
            continue;
        next = at + bytecode_length(bytes[at]);
        bool is_origin = bytes[at] == origins.first || bytes[at] == origins.second;
        found.may_be_own |= line == level.line && (is_origin || is_call(bytes[at]));
        if (!is_origin)
            continue;
        found.has_several |= found.line && found.line != line;
        found.line = line;
    }
    return found;
}

/* The chain of the latest record before `record` that is not in `own`. */
static bool find_other_method(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob,
                              const struct nsp_jvm_record *record, const struct nsp_jvm_method *own,
                              struct nsp_jvm_levels *levels)
{
    for (int i = 0; i < NEAR_RECORDS && record > blob->records.items && (--record)->offset; i++) {
        levels->count = 0;
        nsp_jvm_blob_levels(cache, blob, blob->code.start + record->offset - 1, levels);
        if (levels->items[0].method != own)
            return true;
    }
    return false;
}

void nsp_jvm_place_slow_arithmetic(struct nsp_jvm_code_cache *cache, struct nsp_jvm_blob *blob,
                                   uint64_t address, struct nsp_jvm_levels *levels)
{
    int memory = cache->layout.memory;
    const struct nsp_jvm_record *record = nsp_jvm_record_at(blob, address);
    struct origins origins = record ? origins_at(memory, address) : (struct origins){0};
    if (!origins.first)
        return;
    struct finding found = search(memory, levels->items[0], origins);
    if (found.line && !found.has_several && !found.may_be_own)
        levels->items[0].line = found.line;
    NSP_AUTO_VECTOR struct nsp_jvm_levels earlier = {0};
    if (found.line || !find_other_method(cache, blob, record, levels->items[0].method, &earlier))
        return;
    found = search(memory, earlier.items[0], origins);
    if (!found.line || found.has_several)
        return;
    earlier.items[0].line = found.line;
    levels->count = 0;
    NSP_EACH (level, &earlier)
        NSP_PUSH(levels, *level);
}
