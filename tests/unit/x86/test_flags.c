#include "testing.h"

#include "x86/flags.h"

static bool allows_inc(const char *code, size_t size)
{
    NSP_AUTO_VECTOR struct nsp_listing listing = {0};
    assert_int_equal(nsp_listing_append(&listing, (const uint8_t *)code, 0, size), size);
    return nsp_lines_allow_inc(listing.items, listing.count);
}
#define ALLOWS_INC(code) allows_inc(code, sizeof(code) - 1)

#define CMP "\x48\x39\xc8"

static void flags_that_are_overwritten_are_dead(void **state)
{
    (void)state;
    assert_true(ALLOWS_INC(CMP));
    assert_true(ALLOWS_INC("\x48\x8b\x07\xc5\xfc\x58\xc1" CMP)); /* mov; vaddps */
    assert_true(ALLOWS_INC("\x48\x11\xc8"));                     /* adc reads only the carry. */
    assert_true(ALLOWS_INC("\x0f\x92\xc0" CMP));                 /* setc */
}

static void flags_that_may_be_read_are_live(void **state)
{
    (void)state;
    assert_false(ALLOWS_INC("\x0f\x94\xc0" CMP));             /* sete */
    assert_false(ALLOWS_INC("\x48\x0f\x4c\xc1" CMP));         /* cmovl */
    assert_false(ALLOWS_INC("\x9f" CMP));                     /* lahf */
    assert_false(ALLOWS_INC("\x9c" CMP));                     /* pushf */
    assert_false(ALLOWS_INC("\xf3\x48\x0f\x38\xf6\xc1" CMP)); /* adox */
    assert_false(ALLOWS_INC("\x48\xd3\xe0\x74\x01"));         /* shl %cl may change none; je */
    assert_false(ALLOWS_INC("\xeb\x01" CMP));                 /* jmp */
    assert_false(ALLOWS_INC("\x48\x8b\x07"));                 /* The next block may read them. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(flags_that_are_overwritten_are_dead),
                                       cmocka_unit_test(flags_that_may_be_read_are_live)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
