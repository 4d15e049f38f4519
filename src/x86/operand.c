#include "x86/operand.h"

#include <ctype.h>
#include <stdio.h>

enum {
    REGISTERS = 16,
    /* Leaves room to add the depth of a hook. */
    FARTHEST = INT32_MAX - 4096
};

static bool skip(const char **text, const char *word)
{
    bool found = nsp_starts_with(*text, word);
    *text += found ? strlen(word) : 0;
    return found;
}

static bool skip_whole_word(const char **text, const char *word)
{
    return nsp_starts_with(*text, word) && !isalnum((unsigned char)(*text)[strlen(word)]) &&
           skip(text, word);
}

/* A general register of `size` bytes, or NSP_NO_REGISTER. */
static int8_t read_register(const char **text, unsigned size)
{
    static const char *const names[4][REGISTERS] = {
        {"%al", "%cl", "%dl", "%bl", "%spl", "%bpl", "%sil", "%dil", "%r8b", "%r9b", "%r10b",
         "%r11b", "%r12b", "%r13b", "%r14b", "%r15b"},
        {"%ax", "%cx", "%dx", "%bx", "%sp", "%bp", "%si", "%di", "%r8w", "%r9w", "%r10w", "%r11w",
         "%r12w", "%r13w", "%r14w", "%r15w"},
        {"%eax", "%ecx", "%edx", "%ebx", "%esp", "%ebp", "%esi", "%edi", "%r8d", "%r9d", "%r10d",
         "%r11d", "%r12d", "%r13d", "%r14d", "%r15d"},
        {"%rax", "%rcx", "%rdx", "%rbx", "%rsp", "%rbp", "%rsi", "%rdi", "%r8", "%r9", "%r10",
         "%r11", "%r12", "%r13", "%r14", "%r15"}};
    for (int number = 0; number < REGISTERS; number++)
        if (skip_whole_word(text, names[__builtin_ctz(size)][number]))
            return (int8_t)number;
    return NSP_NO_REGISTER;
}

static bool parse_register(const char *text, struct nsp_operand *operand)
{
    static const char *const high_bytes[] = {"%ah", "%ch", "%dh", "%bh"};
    for (size_t number = 0; number < REGISTERS; number++) {
        char vector[16];
        snprintf(vector, sizeof vector, "%%xmm%zu", number);
        bool is_high = number < NSP_LENGTH(high_bytes) && !strcmp(text, high_bytes[number]);
        if (is_high || !strcmp(text, vector)) {
            operand->kind = is_high ? NSP_OPERAND_HIGH_BYTE : NSP_OPERAND_VECTOR;
            operand->base = (int8_t)number;
            return is_high ? operand->size == 1 : operand->size >= 4;
        }
    }
    operand->kind = NSP_OPERAND_REGISTER;
    for (unsigned size = 1; size <= 8 && operand->base == NSP_NO_REGISTER; size *= 2) {
        operand->base = read_register(&text, size);
        if (operand->base != NSP_NO_REGISTER)
            operand->size = (uint8_t)NSP_MIN(operand->size, size);
    }
    return operand->base != NSP_NO_REGISTER && !*text;
}

/* A sum of numbers and at most one symbol, which may be empty. */
static bool read_sum(const char **text, const struct nsp_symbol_source *symbols, uint64_t *sum,
                     bool *has_symbol)
{
    for (bool first = true; **text && **text != '('; first = false) {
        bool negative = skip(text, "-");
        if (!negative && !skip(text, "+") && !first)
            return false;
        uint64_t term = 0;
        if (isdigit((unsigned char)**text)) {
            char *end = NULL;
            term = strtoull(*text, &end, 0);
            *text = end;
        } else {
            size_t length = strcspn(*text, "+-(");
            NSP_AUTO_FREE char *name = nsp_format("%.*s", (int)length, *text);
            term = length ? symbols->find(symbols->context, name) : 0;
            if (!term || negative || *has_symbol)
                return false;
            *has_symbol = true;
            *text += length;
        }
        *sum += negative ? -term : term;
    }
    return true;
}

/* `(base,index,scale)`, any of which may be left out. */
static bool parse_address(const char *text, struct nsp_operand *operand)
{
    if (!skip(&text, "("))
        return false;
    operand->base = read_register(&text, 8);
    if (skip(&text, ",")) {
        operand->index = read_register(&text, 8);
        if (operand->index == NSP_NO_REGISTER || operand->index == NSP_REG_RSP)
            return false;
        if (skip(&text, ",")) {
            if (!*text || !strchr("1248", *text))
                return false;
            operand->shift = (uint8_t)__builtin_ctz((unsigned)(*text++ - '0'));
        }
    }
    return !strcmp(text, ")") &&
           (operand->base != NSP_NO_REGISTER || operand->index != NSP_NO_REGISTER);
}

bool nsp_operand_parse(const char *text, uint8_t size, const struct nsp_symbol_source *symbols,
                       struct nsp_operand *operand)
{
    *operand =
        (struct nsp_operand){.size = size, .base = NSP_NO_REGISTER, .index = NSP_NO_REGISTER};
    bool in_thread = skip(&text, "%fs:");
    if (*text == '%')
        return !in_thread && parse_register(text, operand);
    bool is_constant = !in_thread && skip(&text, "$");
    bool has_symbol = false;
    if (!*text || !read_sum(&text, symbols, &operand->number, &has_symbol))
        return false;
    if (!is_constant && !in_thread && has_symbol && !strcmp(text, "(%rip)")) {
        operand->kind = NSP_OPERAND_GLOBAL;
        return true;
    }
    if (has_symbol && (symbols->movable || in_thread))
        return false;
    if (is_constant) {
        operand->number = size < 8 ? operand->number % (UINT64_C(1) << 8 * size) : operand->number;
        return !*text;
    }
    operand->kind = in_thread ? NSP_OPERAND_THREAD : NSP_OPERAND_MEMORY;
    /* A bare number is more likely a constant in Intel syntax than an address to read. */
    return operand->number + FARTHEST <= (uint64_t)2 * FARTHEST &&
           (*text ? parse_address(text, operand) : has_symbol || in_thread);
}

/* The prefix and opcode of `mov` or `movzx` into rax. */
static void emit_load(struct nsp_code *code, const struct nsp_operand *operand)
{
    NSP_EMIT(code, (uint8_t)(0x40 | (operand->size == 8) << 3 | (operand->index >= 8) << 1 |
                             (operand->base >= 8)));
    if (operand->size >= 4)
        NSP_EMIT(code, 0x8b);
    else
        NSP_EMIT(code, 0x0f, operand->size == 1 ? 0xb6 : 0xb7);
}

static void emit_load_memory(struct nsp_code *code, const struct nsp_operand *operand,
                             int32_t depth)
{
    bool has_base = operand->base != NSP_NO_REGISTER;
    int index = operand->index == NSP_NO_REGISTER ? NSP_REG_RSP : operand->index & 7;
    uint32_t displacement =
        (uint32_t)operand->number + (operand->base == NSP_REG_RSP ? (uint32_t)depth : 0);
    if (operand->kind == NSP_OPERAND_THREAD)
        NSP_EMIT(code, 0x64); /* fs */
    emit_load(code, operand);
    NSP_EMIT(
        code, has_base ? 0x84 : 0x04, /* A SIB byte and 32 bits follow. */
        (uint8_t)(operand->shift << 6 | index << 3 | (has_base ? operand->base & 7 : NSP_REG_RBP)));
    nsp_put_bytes(&code->bytes, &displacement, sizeof displacement);
}

void nsp_emit_load_operand(struct nsp_code *code, const struct nsp_operand *operand, int32_t depth)
{
    uint8_t low_base = (uint8_t)(operand->base & 7);
    switch (operand->kind) {
    case NSP_OPERAND_CONSTANT:
        NSP_EMIT(code, 0x48, 0xb8); /* movabs $number, %rax */
        nsp_put_bytes(&code->bytes, &operand->number, sizeof operand->number);
        break;
    case NSP_OPERAND_REGISTER:
        if (operand->base == NSP_REG_RSP) {
            NSP_EMIT(code, 0x48, 0x8d, 0x84, 0x24); /* lea depth(%rsp), %rax */
            nsp_put_bytes(&code->bytes, &depth, sizeof depth);
            low_base = 0;
        }
        emit_load(code, operand);
        NSP_EMIT(code, (uint8_t)(0xc0 | low_base));
        break;
    case NSP_OPERAND_HIGH_BYTE:
        NSP_EMIT(code, 0x0f, 0xb6, (uint8_t)(0xc4 | low_base)); /* movzbl %?h, %eax */
        break;
    case NSP_OPERAND_VECTOR: /* movd or movq %xmm?, %rax */
        NSP_EMIT(code, 0x66,
                 (uint8_t)(0x40 | (operand->size == 8) << 3 | (operand->base >= 8) << 2), 0x0f,
                 0x7e, (uint8_t)(0xc0 | low_base << 3));
        break;
    case NSP_OPERAND_GLOBAL:
        emit_load(code, operand);
        NSP_EMIT(code, 0x05, 0, 0, 0, 0); /* distance(%rip) */
        nsp_code_aim_out(code, nsp_code_size(code) - 4, operand->number);
        break;
    default:
        emit_load_memory(code, operand, depth);
    }
}
