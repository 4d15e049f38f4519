#include <stdio.h>

#include "base/bytes.h"
#include "itrace/shadow_stack.h"
#include "testing.h"
#include "x86/decode.h"

#define FUNCTIONS 26

/* Functions are letters. P is a stub, S is setjmp, L is the unwinder's lookup, and U is unnamed. */
static struct nsp_arrival spot(char letter, unsigned offset)
{
    uint32_t traits = letter == 'P'   ? NSP_CODE_STUB
                      : letter == 'S' ? NSP_CODE_SAVES_CONTEXT
                      : letter == 'L' ? NSP_CODE_LOOKS_UP_FRAME
                                      : 0;
    traits |= letter == 'U' ? NSP_CODE_UNNAMED : offset ? 0 : NSP_CODE_ENTRY;
    return (struct nsp_arrival){(uint64_t)letter * 16 + offset, (uint32_t)(letter - 'A'), traits};
}

/* `c3`: a call that ends at offset 3 of the function in hand; likewise r(eturn), j(ump),
 * i(ndirect jump), y for a system call and n for any other. `B0`: control arrives at B's offset 0.
 * `!` is a signal, `k` an entry to the kernel, and `f` the end of tracing. */
static void play(struct nsp_shadow_stack *stack, const char *script)
{
    static const char letters[] = "n..jic.ry";
    char function = 'A';
    for (const char *at = script; *at; at++) {
        if (*at == '!' || *at == 'k') {
            nsp_shadow_stack_interrupt(stack, *at == '!');
        } else if (*at == 'f') {
            nsp_shadow_stack_leave_trace(stack);
        } else if (*at >= 'a') {
            uint8_t flow = (uint8_t)(strchr(letters, *at++) - letters);
            stack->from = (struct nsp_leaving){
                .end = spot(function, *at - '0').address, .flow = flow, .length = 1};
        } else if (*at != ' ') {
            function = *at++;
            nsp_shadow_stack_arrive(stack, spot(function, *at - '0'));
            assert_int_equal(NSP_LAST(&stack->frames).function, function - 'A');
        }
    }
}

/* `A(` and `)` begin and end a call; `A[` resumes one, and `]` suspends it. */
static void assert_calls(const char *script, const char *wanted)
{
    NSP_CLEANUP(nsp_shadow_stack_deinit) struct nsp_shadow_stack stack;
    nsp_shadow_stack_init(&stack, FUNCTIONS);
    play(&stack, script);
    char told[256] = "", *end = told;
    NSP_EACH (event, &stack.events)
        if (nsp_event_is(*event, NSP_OPENS))
            end += sprintf(end, "%c%c", 'A' + event->function,
                           event->kind == NSP_EVENT_ENTER ? '(' : '[');
        else
            *end++ = event->kind == NSP_EVENT_SUSPEND ? ']' : ')';
    assert_string_equal(told, wanted);
}

static void recursion_returns_one_level_at_a_time(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 c2B0 c2B0 r9B2 c3C0 r9B3 r9B2 r9A1", "A(B(B(B()C()))");
}

static void tail_calls_nest_and_return_together(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 j1C0 i1D0 r9A1", "A(B(C(D()))");
    assert_calls("A0 c1B0 j4B0 i4B0 r9A1", "A(B()");
    assert_calls("A0 c1B0 j1C0 j1B0 j1C0 j1B0 r9A1", "A(B(C(B())C(B()))");
    assert_calls("A0 c1B0 j1C5 r9A1", "A(B(C[))");
    assert_calls("A0 c1B0 j1C0 j2B5 r9A1", "A(B(C())");
}

static void stubs_end_where_they_jump(void **state)
{
    (void)state;
    assert_calls("A0 c1P0 i1B0 r9A1", "A(P()B()");
    assert_calls("A0 c1B0 j1P0 i1C0 r9A1", "A(B(P()C())");
}

static void calls_inside_a_function_are_none(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 c2B2 r9A1", "A(B()");
    assert_calls("A0 c1B0 c2B5 r9B2 r9A1", "A(B()");
    assert_calls("A0 c1P0 c2P5 r9B0 r9A1", "A(P()B()"); /* A retpoline. */
    assert_calls("A0 c1U3 c4U7 r9U4 r9A1", "A(U(U())");
}

static void longjmp_lands_in_the_frame_that_called_setjmp(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 c2P0 i1S0 r9B2 c3B0 c3B0 c4J0 i9B2 r9A1", "A(B(P()S()B(B(J())))");
    assert_calls("A0 c1B0 c2C0 c3J0 i9B7 c8D0", "A(B(C(J())D(");
}

static void exceptions_land_as_far_out_as_the_unwinder_walked(void **state)
{
    (void)state;
    /* W unwinds: V is its second pass, which looks up two frames of B. */
    assert_calls("A0 c1B0 c2B0 c2B0 c3W0 c1L0 r9W1 c2V0 c1L0 r9V1 c1L0 r9V1 r9W2 i9B7 c8D0",
                 "A(B(B(B(W(L()V(L()L())))D(");
    assert_calls("A0 c1B0 c2C0 c3W0 r9B7 r9A1", "A(B(C(W()))");
}

static void a_wrong_landing_is_put_right_by_the_next_return(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 c2B0 c3J0 i9B7 r9A1 c2C0", "A(B(B(J()))C(");
}

static void handlers_nest_in_what_they_interrupt(void **state)
{
    (void)state;
    assert_calls("A0 n2 !H0 r9R0 y2A2 c3B0", "A(H()R()B(");
    assert_calls("A0 c1 !H0 r9R1 y2B0 r9A1", "A(H()R()B()");
    assert_calls("A0 c1B0 r9 !H0 r9R0 y2 !H0 r9R0 y2A1", "A(B(H()R()H()R())");
    assert_calls("A0 c1 !!G0 r9R0 y2H0 r9R0 y2B0", "A(G()R()H()R()B(");
    assert_calls("A0 c5 !H0 r9R0 y2A4 c5B0 r9A5", "A(H()R()B()"); /* The call faulted. */
    assert_calls("A0 c1B0 n2 !H0 c1J0 i9A7", "A(B(H(J()))");
    assert_calls("A0 n2 kH0 r9R0 y2A2 y4H0 r9R0 y2A4", "A(H()R()H()R()"); /* As Intel PT tells. */
}

static void coroutines_are_suspended_and_resumed(void **state)
{
    (void)state;
    assert_calls("A0 c1X0 r9B0 c1C0 c2X0 r9A1 c3X0 r9C2 r9B1", "A(X()]B(C(X()]]A[X()]B[C[)");
    /* All yield through Y, so each switch shows only when that returns. */
    assert_calls("A0 c1Y0 c2X0 r9B0 c3Y0 c2X0 r9Y2 r9A1 c1Y0 c2X0 r9Y2 r9B3",
                 "A(Y(X()]]B(Y(X())]A[Y(X())]B[");
    assert_calls("A0 c1Y0 c2X0 r9B0 c3Y0 c2X0 r9Y2 r9A1 c4X0 r9Y2 r9B3",
                 "A(Y(X()]]B(Y(X())]A[X()]B[Y[)");
}

static void returning_into_an_unseen_caller_makes_it_the_root(void **state)
{
    (void)state;
    assert_calls("B3 c4C0 r9B4 r9B4 r9A1 c2C0", "B[C())B[)A[C(");
}

static void untraced_code_keeps_only_the_calls_that_wait_for_it(void **state)
{
    (void)state;
    assert_calls("A0 c1B0 r9A1 r9 fA0", "A(B())A(");
    assert_calls("A0 c1 fA1 c2P0 i1 fA2 c3B0", "A(P()B(");
    assert_calls("A0 c1J0 i9 fA0", "A(J(]]A(");
}

static void events_nest_whatever_the_flow(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        NSP_AUTO_VECTOR struct nsp_bytes script = {0};
        for (size_t i = 0; i < 2000; i++) {
            const char step[] = {
                "ccccrrrjiiyn"[test_random(&random) % 12], (char)('1' + test_random(&random) % 3),
                "!kf"[test_random(&random) % 3], "ABCPSLU"[test_random(&random) % (2 + seed % 6)],
                (char)('0' + test_random(&random) % 4)};
            nsp_put_bytes(&script, step, test_random(&random) % 20 ? 2 : 3);
            nsp_put_bytes(&script, step + 3, 2);
        }
        nsp_put_string(&script, "");
        NSP_CLEANUP(nsp_shadow_stack_deinit) struct nsp_shadow_stack stack;
        nsp_shadow_stack_init(&stack, FUNCTIONS);
        play(&stack, (const char *)script.items);
        nsp_shadow_stack_clear(&stack, NSP_EVENT_CLOSE);
        int depth = 0;
        NSP_EACH (event, &stack.events)
            assert_true((depth += nsp_event_nesting(*event)) >= 0);
        assert_int_equal(depth, 0);
        for (size_t i = 0; i < FUNCTIONS; i++)
            assert_int_equal(stack.open[i], 0);
    }
}

static void abandoned_coroutines_are_forgotten(void **state)
{
    (void)state;
    NSP_CLEANUP(nsp_shadow_stack_deinit) struct nsp_shadow_stack stack;
    nsp_shadow_stack_init(&stack, FUNCTIONS);
    for (size_t i = 0; i < 600000; i++, stack.events.count = 0)
        play(&stack, "A0 c1X0 r9");
    assert_in_range(stack.parked.frame_count, 1 << 19, 1 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recursion_returns_one_level_at_a_time),
        cmocka_unit_test(tail_calls_nest_and_return_together),
        cmocka_unit_test(stubs_end_where_they_jump),
        cmocka_unit_test(calls_inside_a_function_are_none),
        cmocka_unit_test(longjmp_lands_in_the_frame_that_called_setjmp),
        cmocka_unit_test(exceptions_land_as_far_out_as_the_unwinder_walked),
        cmocka_unit_test(a_wrong_landing_is_put_right_by_the_next_return),
        cmocka_unit_test(handlers_nest_in_what_they_interrupt),
        cmocka_unit_test(coroutines_are_suspended_and_resumed),
        cmocka_unit_test(returning_into_an_unseen_caller_makes_it_the_root),
        cmocka_unit_test(untraced_code_keeps_only_the_calls_that_wait_for_it),
        cmocka_unit_test(events_nest_whatever_the_flow),
        cmocka_unit_test(abandoned_coroutines_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
