#include "patch/recipes.h"

_Static_assert((int)NSP_RT_LONGEST_STRING == NSP_LONGEST_STRING,
               "the trace takes the words as they are");
_Static_assert((int)NSP_RT_WHOLE_STRING == NSP_STRING_WHOLE,
               "the trace takes the words as they are");

static void fetch_register(struct nsp_rt_fetch *fetch, uint64_t number)
{
    static const uint8_t offsets[NSP_DWARF_XMM0] = {
        [NSP_DWARF_RAX] = offsetof(struct nsp_rt_registers, rax),
        [NSP_DWARF_RDX] = offsetof(struct nsp_rt_registers, rdx),
        [NSP_DWARF_RCX] = offsetof(struct nsp_rt_registers, rcx),
        [NSP_DWARF_RSI] = offsetof(struct nsp_rt_registers, rsi),
        [NSP_DWARF_RDI] = offsetof(struct nsp_rt_registers, rdi),
        [NSP_DWARF_R8] = offsetof(struct nsp_rt_registers, r8),
        [NSP_DWARF_R9] = offsetof(struct nsp_rt_registers, r9)};
    if (number < NSP_DWARF_XMM0) {
        fetch->source = NSP_FROM_REGISTER;
        fetch->operand = offsets[number];
    } else {
        fetch->source = number == NSP_DWARF_ST0 ? NSP_FROM_X87 : NSP_FROM_VECTOR;
        fetch->operand = number - NSP_DWARF_XMM0;
    }
}

static void put_fetch(struct nsp_bytes *out, const struct nsp_place *place)
{
    struct nsp_rt_fetch fetch = {.operand = place->operand,
                                 .source = place->kind == NSP_ON_STACK ? NSP_FROM_STACK
                                                                       : NSP_FROM_CONSTANT,
                                 .size = place->size,
                                 .is_string = place->is_string};
    if (place->kind == NSP_IN_REGISTER)
        fetch_register(&fetch, place->operand);
    nsp_put_bytes(out, &fetch, sizeof fetch);
}

void nsp_recipe_put(struct nsp_bytes *out, const struct nsp_prototype *prototype, uint32_t id,
                    bool result)
{
    static const struct nsp_prototype none;
    prototype = prototype ? prototype : &none;
    const struct nsp_places *places = result ? &prototype->result : &prototype->arguments;
    const struct nsp_signature *signature = &prototype->signature;
    /* Values that are all unknown still need a word, to be shown at all. */
    bool padded = !places->count && (result ? signature->results : signature->parameters).count;
    struct nsp_rt_recipe recipe = {(uint32_t)NSP_HOOK_CAPTURE << NSP_HOOK_SHIFT | id |
                                       (result ? NSP_HOOK_OF_RESULT : 0),
                                   (uint32_t)places->count + padded};
    nsp_put_bytes(out, &recipe, sizeof recipe);
    if (padded)
        put_fetch(out, &(struct nsp_place){.kind = NSP_CONSTANT});
    NSP_EACH (place, places)
        put_fetch(out, place);
}

bool nsp_arguments_as_operands(const struct nsp_prototype *prototype, struct nsp_operands *operands)
{
    enum {
        MOST_WORDS = 4 /* More would add noticeably to what a timed hook is charged. */
    };
    static const int8_t registers[] = {
        [NSP_DWARF_RAX] = 0, [NSP_DWARF_RCX] = 1, [NSP_DWARF_RDX] = 2, [NSP_DWARF_RSI] = 6,
        [NSP_DWARF_RDI] = 7, [NSP_DWARF_R8] = 8,  [NSP_DWARF_R9] = 9};
    NSP_EACH (place, &prototype->arguments) {
        if (place->kind != NSP_IN_REGISTER || place->operand >= NSP_LENGTH(registers) ||
            place->is_string || __builtin_popcount(place->size) != 1 ||
            operands->count == MOST_WORDS)
            return false;
        NSP_PUSH(operands, {.kind = NSP_OPERAND_REGISTER,
                            .size = place->size,
                            .base = registers[place->operand],
                            .index = NSP_NO_REGISTER});
    }
    return operands->count;
}
