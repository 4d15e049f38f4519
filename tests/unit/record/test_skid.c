#include "record/sampling/skid.h"

#include "testing.h"
#include "x86/listing.h"

/* For an interrupt at each instruction, the number of the one that gets the sample. */
#define ASSERT_BLAMED(code, ...)                                                                   \
    assert_blamed((const uint8_t *)(code), sizeof(code) - 1, (const size_t[]){__VA_ARGS__})

static void assert_blamed(const uint8_t *code, size_t size, const size_t *expected)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    assert_int_equal(nsp_listing_append(&listing, code, 0, size), size);
    NSP_AUTO_FREE int16_t *lengths = nsp_skid_lengths(code, size);
    NSP_EACH (line, &listing)
        assert_int_equal(line->address - nsp_skid_length(lengths, code, line->address),
                         listing.items[*expected++].address);
}

static void what_is_beside_a_chain_gets_no_samples(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x89\xce"     /* 0: mov %rcx, %rsi */
                  "\x48\x0f\xaf\xf7" /* 1: imul %rdi, %rsi */
                  "\x48\x31\xf0"     /* 2: xor %rsi, %rax */
                  "\x48\x0f\xaf\xc7" /* 3: imul %rdi, %rax */
                  "\x48\x01\xc3"     /* 4: add %rax, %rbx */
                  "\x48\xff\xc1"     /* 5: inc %rcx */
                  "\x75\xea" /* 6: jne 0 */,
                  3, 3, 3, 2, 3, 3, 3);
    ASSERT_BLAMED("\xf2\x0f\x59\xc1"                 /* 0: mulsd %xmm1, %xmm0 */
                  "\x31\xc9"                         /* 1: xor %ecx, %ecx */
                  "\x66\x0f\x2f\x05\x00\x00\x00\x00" /* 2: comisd 0(%rip), %xmm0 */
                  "\x0f\x97\xc1"                     /* 3: seta %cl */
                  "\x48\x01\xca"                     /* 4: add %rcx, %rdx */
                  "\x48\xff\xc8"                     /* 5: dec %rax */
                  "\x75\xe7" /* 6: jne 0 */,
                  0, 0, 0, 0, 0, 0, 0);
}

static void chains_of_one_length_keep_their_own(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x0f\xaf\xc7" /* 0: imul %rdi, %rax */
                  "\x48\x0f\xaf\xdf" /* 1: imul %rdi, %rbx */
                  "\x48\xff\xc9"     /* 2: dec %rcx */
                  "\x75\xf3" /* 3: jne 0 */,
                  1, 0, 1, 1);
}

static void a_loop_with_no_long_chain_is_left_alone(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x01\xf8" /* 0: add %rdi, %rax */
                  "\x48\x01\xfb" /* 1: add %rdi, %rbx */
                  "\x48\x01\xfa" /* 2: add %rdi, %rdx */
                  "\x48\xff\xc9" /* 3: dec %rcx */
                  "\x75\xf2" /* 4: jne 0 */,
                  0, 0, 1, 2, 3);
}

static void a_load_that_may_miss_keeps_its_samples_and_shields_what_follows(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x0f\xaf\xc7" /* 0: imul %rdi, %rax */
                  "\x48\x8b\x14\xce" /* 1: mov (%rsi,%rcx,8), %rdx */
                  "\x48\x01\xd3"     /* 2: add %rdx, %rbx */
                  "\x48\xff\xc9"     /* 3: dec %rcx */
                  "\x75\xf0" /* 4: jne 0 */,
                  0, 0, 1, 2, 3);
    ASSERT_BLAMED("\x48\x0f\xaf\xc7"     /* 0: imul %rdi, %rax */
                  "\x48\x8b\x54\x24\x08" /* 1: mov 8(%rsp), %rdx */
                  "\x48\x01\xd3"         /* 2: add %rdx, %rbx */
                  "\x48\xff\xc9"         /* 3: dec %rcx */
                  "\x75\xef" /* 4: jne 0 */,
                  0, 0, 0, 0, 0);
}

static void a_chain_may_go_through_memory(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x0f\xaf\xc7"     /* 0: imul %rdi, %rax */
                  "\x48\x8b\x54\x24\x08" /* 1: mov 8(%rsp), %rdx */
                  "\x48\x0f\xaf\xd2"     /* 2: imul %rdx, %rdx */
                  "\x48\x89\x54\x24\x08" /* 3: mov %rdx, 8(%rsp) */
                  "\xeb\xec" /* 4: jmp 0 */,
                  0, 0, 1, 2, 3);
}

static void a_branch_within_the_loop_may_be_mispredicted(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x0f\xaf\xc7" /* 0: imul %rdi, %rax */
                  "\x84\xc0"         /* 1: test %al, %al */
                  "\x78\x03"         /* 2: js past the next */
                  "\x48\xff\xc3"     /* 3: inc %rbx */
                  "\x48\xff\xc9"     /* 4: dec %rcx */
                  "\x75\xf0" /* 5: jne 0 */,
                  0, 0, 0, 2, 4, 4);
}

static void a_loop_with_a_call_is_left_alone(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x0f\xaf\xc7" /* 0: imul %rdi, %rax */
                  "\xff\xd3"         /* 1: call *%rbx */
                  "\x48\x0f\xaf\xc7" /* 2: imul %rdi, %rax */
                  "\x48\xff\xc9"     /* 3: dec %rcx */
                  "\x75\xf1" /* 4: jne 0 */,
                  0, 0, 2, 2, 3);
}

static void a_division_keeps_its_samples_unless_it_follows_a_load(void **state)
{
    (void)state;
    ASSERT_BLAMED("\x48\x99"     /* 0: cqto */
                  "\x48\xf7\xfd" /* 1: idiv %rbp */
                  "\x48\x8b\x06" /* 2: mov (%rsi), %rax */
                  "\x48\xf7\xf1" /* 3: div %rcx */
                  "\xc3" /* 4: ret */,
                  0, 1, 1, 2, 3);
}

static void neighbouring_loops_stay_apart(void **state)
{
    (void)state;
#define LOOP                                                                                       \
    "\x48\x0f\xaf\xc7\x48\xff\xc9\x75\xf7" /* imul %rdi, %rax; dec %rcx; jne to the imul           \
                                            */
    ASSERT_BLAMED(LOOP LOOP "\xc3", 0, 0, 0, 3, 3, 3, 5);
}

static void any_code_leads_to_the_start_of_an_instruction(void **state)
{
    (void)state;
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        uint8_t code[128];
        size_t size = 0;
        for (size_t wanted = test_random(&seed) % 100; size <= wanted;) {
            for (size_t i = size; i < sizeof code; i++)
                code[i] = (uint8_t)test_random(&seed);
            struct nsp_insn insn;
            if (nsp_insn_decode(code + size, sizeof code - size, &insn) &&
                insn.flow <= NSP_FLOW_BRANCH)
                size += insn.length;
        }
        code[size++] = 0x75; /* jne 0 */
        code[size] = (uint8_t)~size;
        NSP_AUTO_VECTOR struct nsp_listing listing = {0};
        nsp_listing_append(&listing, code, 0, ++size);
        NSP_AUTO_FREE int16_t *lengths = nsp_skid_lengths(code, size);
        NSP_EACH (line, &listing) {
            uint64_t blamed = line->address - nsp_skid_length(lengths, code, line->address);
            assert_int_equal(
                listing.items[nsp_lines_find(listing.items, listing.count, blamed)].address,
                blamed);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_beside_a_chain_gets_no_samples),
        cmocka_unit_test(chains_of_one_length_keep_their_own),
        cmocka_unit_test(a_loop_with_no_long_chain_is_left_alone),
        cmocka_unit_test(a_load_that_may_miss_keeps_its_samples_and_shields_what_follows),
        cmocka_unit_test(a_chain_may_go_through_memory),
        cmocka_unit_test(a_branch_within_the_loop_may_be_mispredicted),
        cmocka_unit_test(a_loop_with_a_call_is_left_alone),
        cmocka_unit_test(a_division_keeps_its_samples_unless_it_follows_a_load),
        cmocka_unit_test(neighbouring_loops_stay_apart),
        cmocka_unit_test(any_code_leads_to_the_start_of_an_instruction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
