#include <errno.h>

#include "patch/rewrite.h"
#include "process/memory.h"
#include "testing.h"

enum {
    RET = 0xc3,
    NOP = 0x90,
    PUSH = NSP_OPCODE_PUSH_RSP,
    HOP = NSP_OPCODE_HOP,
    JUMP = NSP_OPCODE_JUMP,
    REGION_AT = 16,
    REFUSED = -1,
};

/* Returns where a thread at offset `at` of `patched` goes on, or REFUSED. */
static int leave(const uint8_t original[REGION_AT], const uint8_t patched[REGION_AT], int at)
{
    struct nsp_segment segment = {.file_size = REGION_AT, .data = original, .executable = true};
    struct nsp_elf elf = {.segments = {&segment, 1, 1}};
    uint64_t start = (uintptr_t)patched;
    struct nsp_rt_region region = {
        .address = start + REGION_AT, .size = NSP_PAGE, .code = start, .code_size = REGION_AT};
    struct nsp_paused_thread thread = {.registers = {.rip = start + at, .orig_rax = UINT64_MAX}};
    NSP_AUTO_CLOSE int memory = -1;
    assert_ok(nsp_memory_open(getpid(), &memory));
    struct nsp_error *err =
        nsp_context_leave_patch(&(struct nsp_context){thread.registers.rip, &thread, 0},
                                (struct nsp_text_view){&elf, memory, start}, &region);
    if (!err)
        return (int)(thread.registers.rip - start);
    assert_int_equal(err->code, EAGAIN);
    nsp_error_destroy(err);
    return REFUSED;
}

static void jumps_are_followed_into_the_region(void **state)
{
    (void)state;
    const uint8_t original[REGION_AT] = {HOP, 0, NOP, NOP, NOP, NOP, NOP, NOP, NOP, NOP, RET};
    const uint8_t patched[REGION_AT] = {HOP, 2, NOP, NOP, JUMP, 7, 0, 0, 0, NOP, RET};
    assert_int_equal(leave(original, patched, 0), REGION_AT);
    assert_int_equal(leave(original, patched, 4), REGION_AT);
    assert_int_equal(leave(original, patched, 9), 9);
}

/* A `ret` slides into an entry, which hops to the push before a shared island. */
static void no_thread_is_left_with_a_word_that_a_slide_pushed(void **state)
{
    (void)state;
    const uint8_t patched[REGION_AT] = {PUSH, HOP, 2, NOP, NOP, PUSH, JUMP, 5, 0, 0, 0};
    const uint8_t entries[][2] = {{NOP, NOP}, {HOP, 0}, {HOP, 2}};
    for (size_t i = 0; i < NSP_LENGTH(entries); i++) {
        const uint8_t original[REGION_AT] = {RET, entries[i][0], entries[i][1], NOP, NOP, RET};
        assert_int_equal(leave(original, patched, 0), REFUSED);
        assert_int_equal(leave(original, patched, 1), REFUSED);
        assert_int_equal(leave(original, patched, 5), REFUSED);
        assert_int_equal(leave(original, patched, 6), REGION_AT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jumps_are_followed_into_the_region),
        cmocka_unit_test(no_thread_is_left_with_a_word_that_a_slide_pushed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
