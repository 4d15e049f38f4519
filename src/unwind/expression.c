#include "unwind/expression.h"

#include <dwarf.h>

enum {
    DEEPEST = 32,
    MOST_STEPS = 1000, /* A program may loop. */
};

struct evaluation {
    struct nsp_reader program; /* Fails with the evaluation. */
    const struct nsp_unwind_cursor *cursor;
    uint64_t stack[DEEPEST];
    size_t depth;
};

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth < DEEPEST)
        state->stack[state->depth++] = value;
    else
        state->program.failed = true;
}

static uint64_t peek(struct evaluation *state, uint64_t below)
{
    state->program.failed |= below >= state->depth;
    return below < state->depth ? state->stack[state->depth - 1 - below] : 0;
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static void push_register(struct evaluation *state, uint64_t number)
{
    bool known = number < NSP_DWARF_REGISTERS && nsp_unwind_knows(state->cursor, (unsigned)number);
    uint64_t offset = (uint64_t)nsp_read_sleb(&state->program);
    state->program.failed |= !known;
    push(state, known ? state->cursor->registers[number] + offset : 0);
}

static void push_constant(struct evaluation *state, uint8_t opcode)
{
    unsigned form = opcode - DW_OP_const1u, unused = 64 - (8U << form / 2);
    uint64_t value = nsp_read_fixed(&state->program, 1U << form / 2);
    push(state, form % 2 ? (uint64_t)((int64_t)(value << unused) >> unused) : value);
}

static void dereference(struct evaluation *state, uint64_t size)
{
    uint64_t word = 0;
    state->program.failed |= !nsp_unwind_read(state->cursor, pop(state), &word);
    push(state, size < 8 ? word & ((UINT64_C(1) << 8 * size) - 1) : word);
}

static void branch(struct evaluation *state, bool taken)
{
    struct nsp_reader *program = &state->program;
    int16_t distance = (int16_t)nsp_read_fixed(program, 2);
    size_t target = program->offset + (size_t)(taken ? distance : 0);
    if (target <= program->size)
        program->offset = target;
    else
        program->failed = true;
}

/* Moves the top of the stack below the `count` entries under it. */
static void sink(struct evaluation *state, size_t count)
{
    uint64_t top = peek(state, 0);
    peek(state, count);
    if (state->program.failed)
        return;
    uint64_t *lowest = &state->stack[state->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

/* False if it is no operator of two values, or has no result. */
static bool combine(uint8_t opcode, uint64_t a, uint64_t b, uint64_t *result)
{
    int64_t left = (int64_t)a, right = (int64_t)b;
    switch (opcode) {
    case DW_OP_and:
        *result = a & b;
        return true;
    case DW_OP_or:
        *result = a | b;
        return true;
    case DW_OP_xor:
        *result = a ^ b;
        return true;
    case DW_OP_plus:
        *result = a + b;
        return true;
    case DW_OP_minus:
        *result = a - b;
        return true;
    case DW_OP_mul:
        *result = a * b;
        return true;
    case DW_OP_div:
        *result = right == -1 || !right ? -a : (uint64_t)(left / right);
        return b;
    case DW_OP_mod:
        *result = b ? a % b : 0;
        return b;
    case DW_OP_shl:
        *result = b < 64 ? a << b : 0;
        return true;
    case DW_OP_shr:
        *result = b < 64 ? a >> b : 0;
        return true;
    case DW_OP_shra:
        *result = (uint64_t)(left >> (b < 64 ? b : 63));
        return true;
    default:
        *result =
            (left == right && (opcode == DW_OP_eq || opcode == DW_OP_le || opcode == DW_OP_ge)) ||
            (left < right && (opcode == DW_OP_ne || opcode == DW_OP_le || opcode == DW_OP_lt)) ||
            (left > right && (opcode == DW_OP_ne || opcode == DW_OP_ge || opcode == DW_OP_gt));
        return opcode >= DW_OP_eq && opcode <= DW_OP_ne;
    }
}

static void apply_operator(struct evaluation *state, uint8_t opcode)
{
    uint64_t top = pop(state), result = 0;
    if (opcode == DW_OP_plus_uconst)
        result = top + nsp_read_uleb(&state->program);
    else if (opcode == DW_OP_not)
        result = ~top;
    else if (opcode == DW_OP_neg || opcode == DW_OP_abs)
        result = opcode == DW_OP_neg || (int64_t)top < 0 ? -top : top;
    else if (!combine(opcode, pop(state), top, &result))
        state->program.failed = true;
    push(state, result);
}

static void step(struct evaluation *state)
{
    struct nsp_reader *program = &state->program;
    uint8_t opcode = (uint8_t)nsp_read_fixed(program, 1);
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(state, opcode - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_const8s:
        push_constant(state, opcode);
        break;
    case DW_OP_constu:
    case DW_OP_consts:
        push(state, nsp_read_leb(program, opcode == DW_OP_consts));
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(state, opcode - DW_OP_breg0);
        break;
    case DW_OP_bregx:
        push_register(state, nsp_read_uleb(program));
        break;
    case DW_OP_deref:
    case DW_OP_deref_size:
        dereference(state, opcode == DW_OP_deref ? 8 : nsp_read_fixed(program, 1));
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push(state, peek(state, opcode == DW_OP_over));
        break;
    case DW_OP_pick:
        push(state, peek(state, nsp_read_fixed(program, 1)));
        break;
    case DW_OP_drop:
        pop(state);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink(state, opcode == DW_OP_swap ? 1 : 2);
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        branch(state, opcode == DW_OP_skip || pop(state));
        break;
    case DW_OP_nop:
        break;
    default:
        apply_operator(state, opcode);
    }
}

bool nsp_unwind_evaluate(struct nsp_reader program, const struct nsp_unwind_cursor *cursor,
                         const uint64_t *cfa, uint64_t *value)
{
    struct evaluation state = {.program = program, .cursor = cursor};
    if (cfa)
        push(&state, *cfa);
    for (int steps = 0; nsp_reader_left(&state.program); steps++) {
        if (steps == MOST_STEPS)
            return false;
        step(&state);
    }
    *value = pop(&state);
    return !state.program.failed;
}
