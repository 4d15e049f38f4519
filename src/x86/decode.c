/* Decodes by table the legacy encodings that make up nearly all compiled code. There are three
 * tiers, and each passes on what it cannot vouch for: the shortcuts, for the plainest instructions;
 * the forms, which add prefixes and opcode groups; and the general decoder. */
#include "x86/decode.h"

#include <string.h>

#include "base/memory.h"
#include "x86/decode_general.h"
#include "x86/listing.h"

enum {
    REX_W = 8
};

/* The circumstances of an opcode, as bits. */
enum {
    REX_B = 1 << 0, /* As in the REX byte. */
    BARE = 1 << 1,  /* None of the next three. */
    P66 = 1 << 2,
    PF2 = 1 << 3,
    PF3 = 1 << 4,
    SEGMENT = 1 << 5, /* cs, ds or fs, which change nothing that is reported. */

    PLAIN = REX_B | SEGMENT | BARE,
    SIZED = PLAIN | P66,
    ONLY_66 = REX_B | SEGMENT | P66,
    ANY = SIZED | PF2 | PF3,
};

static const uint8_t prefix_bits[256] = {
    [0x2e] = SEGMENT, [0x3e] = SEGMENT, [0x64] = SEGMENT, [0x66] = P66, [0xf2] = PF2, [0xf3] = PF3,
};

/* Sets of ModRM bytes: a bit for each reg field with a memory operand, then with a register. */
enum {
    MEMORY = 0x00ff,
    REGISTER = 0xff00,
    ALL = 0xffff
};
#define REGS(bits) ((bits)*0x101)

static unsigned modrm_bit(unsigned modrm)
{
    return 1U << ((modrm >> 3 & 7) + (modrm >= 0xc0) * 8);
}

/* A nibble for each reg field. */
#define EVERY_REG(value) ((value)*0x11111111U)
#define AT_REG(reg, value) ((uint32_t)(value) << 4 * (reg))

struct form {
    uint32_t imm_sizes, flows; /* By reg field. A 66 prefix halves an immediate of 4 bytes. */
    uint16_t modrms;           /* Those it accepts; ALL if it has no ModRM byte. */
    uint8_t accepts;           /* Circumstances. */
    uint8_t modrm_mask;        /* 0xff if it has a ModRM byte. */
    uint8_t widening;          /* 4 if REX.W adds as much to the immediate. */
    uint8_t traits;
};

/* clang-format off */
#define OP(when, imm) {EVERY_REG(imm), 0, ALL, when, 0, 0, 0}
#define RM(when, modrms, imm) {EVERY_REG(imm), 0, modrms, when, 0xff, 0, 0}
#define GO(when, flow, imm) {EVERY_REG(imm), EVERY_REG(NSP_FLOW_##flow), ALL, when, 0, 0, 0}
#define ARITHMETIC(first) \
    [(first) ... (first) + 3] = RM(SIZED, ALL, 0), \
    [(first) + 4] = OP(SIZED, 1), \
    [(first) + 5] = OP(SIZED, 4)
#define ESCAPED(opcode) (0x100 + (opcode))
#define ESCAPED_RANGE(first, last) ESCAPED(first) ... ESCAPED(last)

static const struct form forms[512] = {
    ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18), /* add or adc sbb */
    ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38), /* and sub xor cmp */
    [0x50 ... 0x5f] = OP(SIZED, 0),                 /* push, pop */
    [0x63]          = RM(SIZED, ALL, 0),            /* movsxd */
    [0x68]          = OP(SIZED, 4),                 /* push */
    [0x69]          = RM(SIZED, ALL, 4),            /* imul */
    [0x6a]          = OP(SIZED, 1),                 /* push */
    [0x6b]          = RM(SIZED, ALL, 1),            /* imul */
    [0x70 ... 0x7f] = GO(PLAIN | PF2, BRANCH, 1),
    [0x80]          = RM(SIZED, ALL, 1),            /* Arithmetic with an immediate. */
    [0x81]          = RM(SIZED, ALL, 4),
    [0x83]          = RM(SIZED, ALL, 1),
    [0x84 ... 0x85] = RM(SIZED, ALL, 0),            /* test */
    [0x86 ... 0x87] = RM(SIZED, REGISTER, 0),       /* xchg */
    [0x88 ... 0x8b] = RM(SIZED, ALL, 0),            /* mov */
    [0x8d]          = RM(SIZED, MEMORY, 0),         /* lea */
    [0x90]          = {.modrms = ALL, .accepts = SIZED & ~REX_B, .traits = NSP_INSN_NOP},
    [0x91 ... 0x99] = OP(SIZED, 0),                 /* xchg, cdqe, cqo */
    [0xa8]          = OP(SIZED, 1),                 /* test */
    [0xa9]          = OP(SIZED, 4),
    [0xb0 ... 0xb7] = OP(SIZED, 1),                 /* mov */
    [0xb8 ... 0xbf] = {.imm_sizes = EVERY_REG(4), .modrms = ALL, .accepts = SIZED, .widening = 4},
    [0xc0 ... 0xc1] = RM(SIZED, ALL, 1),            /* Shifts. */
    [0xc2]          = GO(PLAIN, RETURN, 2),
    [0xc3]          = GO(PLAIN | PF2 | PF3, RETURN, 0),
    [0xc6]          = RM(SIZED, REGS(0x01), 1),     /* mov */
    [0xc7]          = RM(SIZED, REGS(0x01), 4),
    [0xc9]          = OP(SIZED, 0),                 /* leave */
    [0xcc]          = GO(PLAIN, TRAP, 0),           /* int3 */
    [0xd0 ... 0xd3] = RM(SIZED, ALL, 0),            /* Shifts. */
    [0xe8]          = GO(PLAIN | PF2, CALL, 4),
    [0xe9]          = GO(PLAIN | PF2, JUMP, 4),
    [0xeb]          = GO(PLAIN | PF2, JUMP, 1),
    /* test, which alone has an immediate, not, neg, mul, div */
    [0xf6] = {.imm_sizes = AT_REG(0, 1), .modrms = REGS(0xfd), .accepts = SIZED, .modrm_mask = 0xff},
    [0xf7] = {.imm_sizes = AT_REG(0, 4), .modrms = REGS(0xfd), .accepts = SIZED, .modrm_mask = 0xff},
    [0xfe]          = RM(SIZED, REGS(0x03), 0),     /* inc, dec */
    /* inc, dec, call, jmp, push */
    [0xff] = {.flows = AT_REG(2, NSP_FLOW_CALL_INDIRECT) | AT_REG(4, NSP_FLOW_JUMP_INDIRECT),
              .modrms = REGS(0x57), .accepts = PLAIN | PF2, .modrm_mask = 0xff},

    [ESCAPED(0x05)]             = GO(PLAIN, SYSCALL, 0),
    [ESCAPED(0x0b)]             = GO(PLAIN, TRAP, 0),               /* ud2 */
    [ESCAPED_RANGE(0x10, 0x11)] = RM(ANY, ALL, 0),                  /* movups, movss, movsd */
    [ESCAPED(0x12)]             = RM(PLAIN, ALL, 0),                /* movlps, movhlps */
    [ESCAPED(0x13)]             = RM(SIZED, MEMORY, 0),             /* movlps */
    [ESCAPED_RANGE(0x14, 0x15)] = RM(SIZED, ALL, 0),                /* unpck */
    [ESCAPED(0x16)]             = RM(PLAIN, ALL, 0),                /* movhps, movlhps */
    [ESCAPED(0x17)]             = RM(SIZED, MEMORY, 0),             /* movhps */
    [ESCAPED(0x18)]             = RM(PLAIN, MEMORY, 0),             /* prefetch */
    [ESCAPED(0x1f)] = {.modrms = ALL, .accepts = SIZED, .modrm_mask = 0xff, .traits = NSP_INSN_NOP},
    [ESCAPED_RANGE(0x28, 0x29)] = RM(SIZED, ALL, 0),                /* movaps */
    [ESCAPED(0x2a)]             = RM(ANY, ALL, 0),                  /* Conversions. */
    [ESCAPED_RANGE(0x2c, 0x2d)] = RM(ANY, ALL, 0),
    [ESCAPED_RANGE(0x2e, 0x2f)] = RM(SIZED, ALL, 0),                /* ucomiss, comiss */
    [ESCAPED_RANGE(0x40, 0x4f)] = RM(SIZED, ALL, 0),                /* cmov */
    [ESCAPED(0x50)]             = RM(SIZED, REGISTER, 0),           /* movmskps */
    [ESCAPED(0x51)]             = RM(ANY, ALL, 0),                  /* sqrt */
    [ESCAPED_RANGE(0x54, 0x57)] = RM(SIZED, ALL, 0),                /* andps to xorps */
    [ESCAPED_RANGE(0x58, 0x5a)] = RM(ANY, ALL, 0),                  /* add, mul, cvt */
    [ESCAPED(0x5b)]             = RM(SIZED | PF3, ALL, 0),          /* cvt */
    [ESCAPED_RANGE(0x5c, 0x5f)] = RM(ANY, ALL, 0),                  /* sub, min, div, max */
    [ESCAPED_RANGE(0x60, 0x6e)] = RM(ONLY_66, ALL, 0),              /* punpck, pack, pcmpgt, movd */
    [ESCAPED(0x6f)]             = RM(SIZED | PF3, ALL, 0),          /* movdqa, movdqu */
    [ESCAPED(0x70)]             = RM(ANY, ALL, 1),                  /* pshuf */
    [ESCAPED_RANGE(0x71, 0x72)] = RM(SIZED, REGISTER & REGS(0x54), 1), /* Packed shifts. */
    [ESCAPED(0x73)]             = RM(ONLY_66, REGISTER & REGS(0xcc), 1),
    [ESCAPED_RANGE(0x74, 0x76)] = RM(SIZED, ALL, 0),                /* pcmpeq */
    [ESCAPED_RANGE(0x7e, 0x7f)] = RM(SIZED | PF3, ALL, 0),          /* movq, movdqa, movdqu */
    [ESCAPED_RANGE(0x80, 0x8f)] = GO(PLAIN | PF2, BRANCH, 4),
    [ESCAPED_RANGE(0x90, 0x9f)] = RM(SIZED, ALL, 0),                /* setcc */
    [ESCAPED(0xa3)]             = RM(SIZED, ALL, 0),                /* bt */
    [ESCAPED(0xa4)]             = RM(SIZED, ALL, 1),                /* shld */
    [ESCAPED(0xab)]             = RM(SIZED, ALL, 0),                /* bts */
    [ESCAPED(0xac)]             = RM(SIZED, ALL, 1),                /* shrd */
    [ESCAPED(0xaf)]             = RM(SIZED, ALL, 0),                /* imul */
    [ESCAPED_RANGE(0xb6, 0xb7)] = RM(SIZED, ALL, 0),                /* movzx */
    [ESCAPED(0xba)]             = RM(SIZED, REGS(0xf0), 1),         /* bt, bts, btr, btc */
    [ESCAPED_RANGE(0xbc, 0xbd)] = RM(SIZED | PF3, ALL, 0),          /* bsf, bsr, tzcnt, lzcnt */
    [ESCAPED_RANGE(0xbe, 0xbf)] = RM(SIZED, ALL, 0),                /* movsx */
    [ESCAPED(0xc2)]             = RM(ANY, ALL, 1),                  /* cmpps */
    [ESCAPED(0xc4)]             = RM(SIZED, ALL, 1),                /* pinsrw */
    [ESCAPED(0xc5)]             = RM(SIZED, REGISTER, 1),           /* pextrw */
    [ESCAPED(0xc6)]             = RM(SIZED, ALL, 1),                /* shufps */
    [ESCAPED_RANGE(0xc8, 0xcf)] = OP(PLAIN, 0),                     /* bswap */
    [ESCAPED_RANGE(0xd1, 0xd6)] = RM(ONLY_66, ALL, 0),              /* Packed integers, movq. */
    [ESCAPED(0xd7)]             = RM(SIZED, REGISTER, 0),           /* pmovmskb */
    [ESCAPED_RANGE(0xd8, 0xe6)] = RM(ONLY_66, ALL, 0),              /* Packed integers. */
    [ESCAPED_RANGE(0xe8, 0xef)] = RM(SIZED, ALL, 0),
    [ESCAPED_RANGE(0xf1, 0xf6)] = RM(SIZED, ALL, 0),
    [ESCAPED_RANGE(0xf8, 0xfe)] = RM(SIZED, ALL, 0),
};

/* For each ModRM byte: how many bytes it, its SIB byte and its displacement take, and flags. */
enum { OPERAND_SIZE = 7, HAS_SIB = 8, SIB_DECIDES = 16, IS_RIP = 32 };
#define ROW(size, sib, fifth) size, size, size, size, ((size) + 1) | HAS_SIB | (sib), fifth, size, size
#define EIGHT(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
                   __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
static const uint8_t operands[256] = {
    EIGHT(ROW(1, SIB_DECIDES, 5 | IS_RIP)),
    EIGHT(ROW(2, 0, 2)),
    EIGHT(ROW(5, 0, 5)),
    EIGHT(EIGHT(1)),
};
/* clang-format on */

enum {
    MAX_LENGTH = 15,
    MAX_PREFIXES = 7,
    WINDOW = MAX_PREFIXES + 8, /* How many bytes the fast path may read. */
};

/* An instruction after its legacy prefixes, parted at its opcode without a branch. */
struct start {
    uint64_t bytes; /* From the opcode on. */
    unsigned rex, has_rex, escaped;
};

static inline struct start find_opcode(const uint8_t *code)
{
    uint64_t bytes = 0;
    memcpy(&bytes, code, sizeof bytes);
    unsigned has_rex = (bytes & 0xf0) == 0x40;
    unsigned rex = (uint8_t)bytes & -has_rex;
    bytes >>= has_rex * 8;
    unsigned escaped = (uint8_t)bytes == 0x0f;
    return (struct start){bytes >> escaped * 8, rex, has_rex, escaped};
}

/* Decodes what follows `at` legacy prefixes. */
static bool decode_form(const uint8_t *code, unsigned at, unsigned circumstances,
                        struct nsp_insn *insn)
{
    struct start start = find_opcode(code + at);
    uint64_t bytes = start.bytes;
    unsigned rex = start.rex, escaped = start.escaped;
    at += start.has_rex + escaped + 1;

    uint8_t opcode = (uint8_t)bytes, modrm = (uint8_t)(bytes >> 8), sib = (uint8_t)(bytes >> 16);
    const struct form *form = &forms[escaped << 8 | opcode];
    unsigned reg = modrm >> 3 & 7;
    unsigned refused = (circumstances | (rex & REX_B)) & ~form->accepts;
    if (NSP_UNLIKELY(refused | (modrm_bit(modrm) & ~form->modrms)))
        return false;

    unsigned operand = operands[modrm] & form->modrm_mask;
    unsigned no_base = ((sib & 7) == 5) * SIB_DECIDES & operand;
    unsigned operand_size = (operand & OPERAND_SIZE) + no_base / SIB_DECIDES * 4;
    unsigned before_disp = (form->modrm_mask & 1) + !!(operand & HAS_SIB);
    unsigned disp_size = operand_size - before_disp;
    unsigned imm_size = (form->imm_sizes >> reg * 4 & 15) + (form->widening & rex >> 1);
    if ((circumstances & P66) && imm_size == 4 && !(rex & REX_W))
        imm_size = 2;

    insn->length = (uint8_t)(at + operand_size + imm_size);
    insn->flow = form->flows >> reg * 4 & 15;
    insn->traits = form->traits | !!(operand & IS_RIP) * NSP_INSN_RIP;
    insn->map = (uint8_t)escaped;
    insn->opcode = opcode;
    insn->rex = (uint8_t)rex;
    insn->modrm_at = at & form->modrm_mask;
    insn->disp_at = (uint8_t)((at + before_disp) & -(disp_size != 0));
    insn->disp_size = (uint8_t)disp_size;
    insn->imm_at = (uint8_t)((at + operand_size) & -(imm_size != 0));
    insn->imm_size = (uint8_t)imm_size;
    return true;
}
_Static_assert(NSP_MAP_PRIMARY == 0 && NSP_MAP_0F == 1 && NSP_FLOW_NEXT == 0, "used as numbers");

/* Reads up to WINDOW bytes, whatever the instruction's length. */
static bool decode_prefixed(const uint8_t *code, struct nsp_insn *insn)
{
    if (!memcmp(code, "\xf3\x0f\x1e\xfa", 4)) {
        *insn = (struct nsp_insn){.length = 4,
                                  .traits = NSP_INSN_ENDBR,
                                  .map = NSP_MAP_0F,
                                  .opcode = 0x1e,
                                  .modrm_at = 3};
        return true;
    }
    unsigned at = 0, seen = 0;
    while (at < MAX_PREFIXES && prefix_bits[code[at]])
        seen |= prefix_bits[code[at++]];
    unsigned selectors = seen & (P66 | PF2 | PF3);
    if (selectors & (selectors - 1))
        return false; /* Which one counts depends on their order and on the opcode. */
    return decode_form(code, at, selectors ? seen : seen | BARE, insn) &&
           insn->length <= MAX_LENGTH;
}

__attribute__((noinline)) static bool decode_unusual(const uint8_t *code, size_t size,
                                                     struct nsp_insn *insn)
{
    uint8_t padded[WINDOW] = {0};
    const uint8_t *window = code;
    if (!size)
        return false;
    if (size < WINDOW)
        window = memcpy(padded, code, size);
    if (decode_prefixed(window, insn))
        return insn->length <= size;
    return nsp_insn_decode_general(code, size, insn);
}

/* The shortcuts hold the first eight bytes of struct nsp_insn as words, so that one AND and one ADD
 * put together what the opcode and the ModRM byte each contribute. They are derived from the forms
 * before main() and never change after. */
static struct {
    /* By whether there is a REX byte, then as `forms`. */
    uint64_t keep[1024], add[1024];
    uint32_t refuses[1024]; /* A set of ModRM bytes, above the 8 bits of a REX byte. */
    /* By how many bytes precede the opcode, then by ModRM byte. */
    uint64_t operands[3][256];
    uint32_t modrm_bits[256];
} shortcuts;

#define FIELD(name, value) ((uint64_t)(value) << 8 * offsetof(struct nsp_insn, name))
_Static_assert(offsetof(struct nsp_insn, map) == sizeof(uint64_t), "the rest fills one word");

static uint64_t operand_word(unsigned modrm_at, unsigned operand)
{
    unsigned disp_at = modrm_at + 1 + !!(operand & HAS_SIB);
    unsigned end = modrm_at + (operand & OPERAND_SIZE);
    return FIELD(length, end) | FIELD(traits, operand & IS_RIP ? NSP_INSN_RIP : 0) |
           FIELD(modrm_at, modrm_at) | FIELD(disp_at, end > disp_at ? disp_at : 0) |
           FIELD(disp_size, end - disp_at) | FIELD(imm_at, end);
}

static void derive_shortcut(unsigned index, const struct form *form, unsigned opcode_end)
{
    unsigned imm_size = form->imm_sizes >> 28, flow = form->flows >> 28;
    unsigned modrms = form->accepts & BARE ? form->modrms : 0;
    /* In a group, serve the members that are like its last. */
    for (unsigned reg = 0; reg < 8; reg++)
        if ((form->imm_sizes >> reg * 4 & 15) != imm_size || (form->flows >> reg * 4 & 15) != flow)
            modrms &= ~REGS(1U << reg);
    shortcuts.refuses[index] =
        ~modrms << 8 | (~form->accepts & REX_B) | (form->widening ? REX_W : 0);
    shortcuts.add[index] = FIELD(length, imm_size) | FIELD(flow, flow) |
                           FIELD(traits, form->traits) | FIELD(imm_size, imm_size);
    if (form->modrm_mask)
        shortcuts.keep[index] = ~FIELD(imm_at, imm_size ? 0 : 0xff);
    else
        shortcuts.add[index] +=
            FIELD(length, opcode_end) | FIELD(imm_at, imm_size ? opcode_end : 0);
}

__attribute__((constructor)) static void derive_shortcuts(void)
{
    for (unsigned modrm = 0; modrm < 256; modrm++) {
        shortcuts.modrm_bits[modrm] = modrm_bit(modrm) << 8;
        for (unsigned before = 0; before < 3; before++)
            shortcuts.operands[before][modrm] = operand_word(before + 1, operands[modrm]);
    }
    for (unsigned index = 0; index < 1024; index++)
        derive_shortcut(index, &forms[index & 511], (index >> 9) + (index >> 8 & 1) + 1);
}

/* Each instruction's start depends on the one before, so the chain of loads here is kept short. */
__attribute__((always_inline)) static inline bool decode(const uint8_t *code, size_t size,
                                                         struct nsp_insn *insn)
{
    if (NSP_UNLIKELY(size < sizeof(uint64_t)))
        return decode_unusual(code, size, insn);
    struct start start = find_opcode(code);
    uint8_t opcode = (uint8_t)start.bytes, modrm = (uint8_t)(start.bytes >> 8);
    unsigned index = start.has_rex << 9 | start.escaped << 8 | opcode;
    /* A prefix has no form, so it is refused like any rare opcode. A SIB byte without a base brings
     * a displacement that the ModRM byte does not show. */
    if (NSP_UNLIKELY((shortcuts.modrm_bits[modrm] | start.rex) & shortcuts.refuses[index]) ||
        NSP_UNLIKELY((start.bytes & 0x07c700) == 0x050400))
        return decode_unusual(code, size, insn);

    uint64_t operand = shortcuts.operands[start.has_rex + start.escaped][modrm];
    uint64_t word = (operand & shortcuts.keep[index]) + shortcuts.add[index];
    memcpy(insn, &word, sizeof word);
    insn->map = (uint8_t)start.escaped;
    insn->opcode = opcode;
    insn->rex = (uint8_t)start.rex;
    return insn->length <= size;
}

bool nsp_insn_decode(const uint8_t *code, size_t size, struct nsp_insn *insn)
{
    return decode(code, size, insn);
}

/* With `starts`, an instruction need not wait for the decoding of the one before. */
__attribute__((always_inline)) static inline uint64_t append(struct nsp_listing *listing,
                                                             const uint8_t *code, uint64_t start,
                                                             uint64_t end, const uint8_t *starts,
                                                             uint64_t bit)
{
    /* A store of a byte might change the vector for all the compiler knows, so it is kept aside. */
    for (bool is_valid = true; is_valid && start < end;) {
        NSP_RESERVE(listing, 1);
        struct nsp_line *line = listing->items + listing->count;
        const struct nsp_line *full = listing->items + listing->capacity;
        for (; line < full && start < end && (is_valid = decode(code, end - start, &line->insn));
             line++) {
            size_t length = line->insn.length;
            if (starts) {
                uint64_t later = 0;
                memcpy(&later, starts + bit / 8, sizeof later);
                length =
                    (size_t)__builtin_ctzll((later >> bit % 8 & ~UINT64_C(1)) | 1 << MAX_LENGTH);
                bit += length;
            }
            line->address = start;
            line->code = code;
            start += length;
            code += length;
        }
        listing->count = (size_t)(line - listing->items);
    }
    return start;
}

uint64_t nsp_listing_append(struct nsp_listing *listing, const uint8_t *code, uint64_t start,
                            uint64_t end)
{
    return append(listing, code, start, end, NULL, 0);
}

__attribute__((nonnull)) void nsp_listing_append_again(struct nsp_listing *listing,
                                                       const uint8_t *code, uint64_t start,
                                                       uint64_t end, const uint8_t *starts,
                                                       uint64_t first)
{
    append(listing, code, start, end, starts, first);
}
