/* An input is bare machine code, as a sample may meet it in any process. It is never run. */
#include <sys/mman.h>

#include "commands.h"
#include "record/sampling/skid.h"
#include "targets.h"
#include "unwind/run_ahead.h"
#include "x86/decode_general.h"
#include "x86/disassemble.h"
#include "x86/effects.h"
#include "x86/prologue.h"

enum {
    CODE = 0x1000, /* Its address. */
    STACK = 0x7000,
    STARTS = 4,
    MOST_INSTRUCTIONS = 600,
    MOST_DISASSEMBLED = 16, /* Zydis is slow, and gives no coverage. */
};

static void check_instruction(const struct nsp_line *line, size_t room)
{
    struct nsp_insn general;
    FUZZ_CHECK(nsp_insn_decode_general(line->code, room, &general) &&
               !memcmp(&general, &line->insn, sizeof general));
    struct nsp_disassembly text;
    nsp_disassemble(line->code, room, line->address, &text);
    if (!(line->insn.traits & NSP_INSN_PRIVILEGED)) /* It never runs. */
        FUZZ_CHECK(nsp_may_use_r11(line) || !(nsp_effects_of(line).registers >> 11 & 1));
}

static void check_skid(struct nsp_reader code)
{
    NSP_AUTO_FREE int16_t *table = nsp_skid_lengths(code.data, code.size);
    for (size_t offset = 0; offset <= code.size; offset++)
        FUZZ_CHECK(offset - (size_t)nsp_skid_length(table, code.data, offset) <= code.size);
}

static bool is_call(const void *context, const struct nsp_line *line)
{
    (void)context;
    return nsp_insn_is_call(&line->insn);
}

static void run_ahead(const struct nsp_way_search *search, uint64_t from)
{
    static const uint64_t words[32] = {STACK + 16, STACK + 32, CODE, STACK + 248};
    struct nsp_stack_copy stack = {STACK, (const uint8_t *)words, sizeof words, false};
    struct nsp_unwind_cursor cursor = {.stack = &stack};
    for (unsigned i = 0; i < NSP_DWARF_REGISTERS; i++)
        nsp_unwind_set(&cursor, i, i == NSP_DWARF_RIP ? from : STACK + 8 * i);
    struct nsp_way way = nsp_way_find(search, from);
    FUZZ_CHECK(way.count < MOST_INSTRUCTIONS && way.jump_register < NSP_MOVE_NO_REGISTER);
    struct nsp_future future;
    nsp_future_init(&future, &cursor);
    nsp_future_play(&future, &way);
    nsp_future_return(&future, 0);
    free(way.moves);
}

void fuzz_code(struct nsp_reader input)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    nsp_listing_append(&listing, input.data, 0, input.size);
    for (size_t i = 0; i < NSP_MIN(listing.count, MOST_DISASSEMBLED); i++)
        check_instruction(&listing.items[i], input.size - listing.items[i].address);
    check_skid(input);
    nsp_prologue_trace_slot(input.data, input.size, NSP_REG_RBP, -8);

    NSP_AUTO_CLOSE int memory = memfd_create("code", MFD_CLOEXEC);
    FUZZ_CHECK(pwrite(memory, input.data, input.size, CODE) == (ssize_t)input.size);
    for (size_t i = 0; i < STARTS; i++) {
        /* Every other search believes in more code than can be read. */
        struct nsp_range code = {CODE, CODE + input.size + i % 2 * CODE};
        run_ahead(
            &(struct nsp_way_search){memory, code, MOST_INSTRUCTIONS, i < 2 ? NULL : is_call, NULL},
            CODE + i * input.size / STARTS);
    }
}
