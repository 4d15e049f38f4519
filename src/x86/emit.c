#include "x86/emit.h"

void nsp_code_deinit(struct nsp_code *code)
{
    NSP_RELEASE(&code->bytes);
    NSP_RELEASE(&code->outward);
    NSP_RELEASE(&code->backward);
}

static void add_to_field(uint8_t *field, uint32_t amount)
{
    amount += (uint32_t)nsp_insn_field(field, 4);
    memcpy(field, &amount, sizeof amount);
}

void nsp_code_shift(const struct nsp_code *code, uint8_t *copy, uint32_t amount)
{
    NSP_EACH (field, &code->outward)
        add_to_field(copy + *field, amount);
}

uint32_t nsp_code_absorb(struct nsp_code *code, struct nsp_code *piece)
{
    uint32_t shift = nsp_code_size(code) - piece->borrowed;
    nsp_code_shift(piece, piece->bytes.items, -shift);
    NSP_EACH (field, &piece->backward)
        add_to_field(piece->bytes.items + *field, -shift);
    NSP_EACH (field, &piece->outward)
        *field += shift;
    nsp_put_bytes(&code->bytes, piece->bytes.items + piece->borrowed,
                  piece->bytes.count - piece->borrowed);
    NSP_ABSORB(&code->outward, &piece->outward);
    nsp_code_deinit(piece);
    return shift;
}

static void set_field(struct nsp_code *code, uint32_t field, uint32_t position)
{
    uint32_t distance = position - (field + 4);
    memcpy(code->bytes.items + field, &distance, sizeof distance);
}

void nsp_code_aim(struct nsp_code *code, uint32_t field, uint32_t position)
{
    set_field(code, field, position);
    if (position < code->borrowed)
        NSP_PUSH(&code->backward, field);
}

void nsp_code_aim_out(struct nsp_code *code, uint32_t field, uint64_t address)
{
    set_field(code, field, (uint32_t)address);
    NSP_PUSH(&code->outward, field);
}

static uint32_t emit_field(struct nsp_code *code)
{
    nsp_put_fixed(&code->bytes, 0, 4);
    return nsp_code_size(code) - 4;
}

uint32_t nsp_emit_jump(struct nsp_code *code)
{
    NSP_EMIT(code, NSP_OPCODE_JUMP);
    return emit_field(code);
}

uint32_t nsp_emit_call(struct nsp_code *code)
{
    NSP_EMIT(code, NSP_OPCODE_CALL);
    return emit_field(code);
}

uint32_t nsp_emit_lea_rax(struct nsp_code *code)
{
    NSP_EMIT(code, 0x48, 0x8d, 0x05); /* lea field(%rip), %rax */
    return emit_field(code);
}

uint32_t nsp_emit_push_memory(struct nsp_code *code)
{
    NSP_EMIT(code, 0xff, 0x35); /* push field(%rip) */
    return emit_field(code);
}

uint32_t nsp_emit_jump_through(struct nsp_code *code)
{
    NSP_EMIT(code, 0xff, 0x25); /* jmp *field(%rip) */
    return emit_field(code);
}

uint32_t nsp_emit_compare_memory(struct nsp_code *code, int reg)
{
    NSP_EMIT(code, reg < 8 ? 0x48 : 0x4c, 0x3b,
             (uint8_t)((reg & 7) << 3 | 5)); /* cmp field(%rip), reg */
    return emit_field(code);
}

uint32_t nsp_emit_branch(struct nsp_code *code, const struct nsp_line *line)
{
    if (line->insn.flow == NSP_FLOW_BRANCH) {
        NSP_EMIT(code, 0x0f, 0x80 | (line->insn.opcode & 0xf)); /* jcc field */
        return emit_field(code);
    }
    if (line->insn.flow == NSP_FLOW_LOOP) {
        nsp_put_bytes(&code->bytes, line->code, line->insn.imm_at);
        NSP_EMIT(code, NSP_HOP_SIZE);                  /*    loop 1f */
        NSP_EMIT(code, NSP_OPCODE_HOP, NSP_JUMP_SIZE); /*    jmp 2f;  1: jmp field;  2: */
    }
    return nsp_emit_jump(code);
}

void nsp_emit_copy(struct nsp_code *code, const struct nsp_line *line)
{
    uint32_t start = nsp_code_size(code);
    nsp_put_bytes(&code->bytes, line->code, line->insn.length);
    if (!(line->insn.traits & NSP_INSN_RIP))
        return;
    uint32_t field = start + line->insn.disp_at;
    add_to_field(code->bytes.items + field, (uint32_t)line->address - start);
    NSP_PUSH(&code->outward, field);
}

void nsp_emit_alignment(struct nsp_code *code)
{
    while (-nsp_code_size(code) % NSP_CODE_LINE >= 8)
        NSP_EMIT(code, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0); /* nopl 0(%rax,%rax) */
    if (-nsp_code_size(code) % NSP_CODE_LINE >= 4)
        NSP_EMIT(code, 0x0f, 0x1f, 0x40, 0); /* nopl 0(%rax) */
    while (nsp_code_size(code) % NSP_CODE_LINE)
        NSP_EMIT(code, NSP_OPCODE_NOP);
}

void nsp_emit_move_stack(struct nsp_code *code, int32_t distance)
{
    bool small = distance == (int8_t)distance;
    NSP_EMIT(code, 0x48, 0x8d, small ? 0x64 : 0xa4, 0x24);
    nsp_put_fixed(&code->bytes, (uint32_t)distance, small ? 1 : 4);
}

void nsp_emit_push(struct nsp_code *code, uint32_t value)
{
    NSP_EMIT(code, 0x68);
    nsp_put_fixed(&code->bytes, value, 4);
}

/* Emits `opcode` with `reg` in its ModRM byte, on the operand of an indirect jump or call. */
static void emit_on_operand(struct nsp_code *code, const struct nsp_line *line, uint8_t opcode,
                            uint8_t reg, int32_t depth)
{
    const struct nsp_insn *insn = &line->insn;
    for (unsigned i = 0; i + 1 < insn->modrm_at; i++)
        if (line->code[i] == 0x64 || line->code[i] == 0x65 || line->code[i] == 0x67)
            NSP_EMIT(code, line->code[i]); /* fs, gs, 32-bit address */
    const uint8_t *operand = line->code + insn->modrm_at;
    bool on_stack = nsp_insn_addresses_stack(insn, line->code);
    uint8_t modrm = on_stack ? 0x84 : operand[0] & 0xc7;
    NSP_EMIT(code, 0x48 | (insn->rex & 3), opcode, modrm | reg << 3);
    if (on_stack) {
        NSP_EMIT(code, operand[1]);
        nsp_put_fixed(&code->bytes, (uint64_t)(nsp_insn_disp(insn, line->code) + depth), 4);
    } else if (insn->traits & NSP_INSN_RIP) {
        nsp_code_aim_out(code, emit_field(code), nsp_line_operand(line));
    } else {
        nsp_put_bytes(&code->bytes, operand + 1, insn->length - insn->modrm_at - 1U);
    }
}

void nsp_emit_push_target(struct nsp_code *code, const struct nsp_line *line, int32_t depth)
{
    emit_on_operand(code, line, 0xff, 6, depth); /* push */
}

void nsp_emit_load_target(struct nsp_code *code, const struct nsp_line *line)
{
    if (line->insn.flow == NSP_FLOW_CALL)
        nsp_code_aim_out(code, nsp_emit_lea_rax(code), nsp_line_target(line));
    else
        emit_on_operand(code, line, 0x8b, NSP_REG_RAX, 0); /* mov */
}
