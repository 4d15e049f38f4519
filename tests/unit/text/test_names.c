#include "testing.h"

#include "base/bytes.h"
#include "text/names.h"
#include "text/text.h"

static const struct {
    const char *symbol, *plain, *typed; /* NULL where it is the same as the one before. */
} names[] = {
    {"", NULL, NULL},
    {"main", NULL, NULL},
    {"i", NULL, NULL},
    {"parse.constprop.0", NULL, NULL},
    {"_Z", NULL, NULL},
    {"_ZN3cut", NULL, NULL},
    {"_Reserved", NULL, NULL},
    {"__NOT_MOD_fortran", NULL, NULL},
    {"_ZNK2ns3MapIiE4findERKi.isra.0", "ns::Map<int>::find.isra.0",
     "ns::Map<int>::find(int const&) const [clone .isra.0]"},
    {"_Z1fIiEvT_.cold", "f<int>.cold", "f<int>(int) [clone .cold]"},
    {"_Z1fIFviEEvv", "f<void (int)>", "f<void (int)>()"},
    {"_ZN1AltIiEEbT_", "A::operator< <int>", "A::operator< <int>(int)"},
    {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()",
     "main::{lambda(int)#1}::operator()(int) const"},
    {"_ZThn8_NK1A1fEPFviE", "non-virtual thunk to A::f",
     "non-virtual thunk to A::f(void (*)(int)) const"},
    {"_ZTWN12_GLOBAL__N_11xE", "TLS wrapper function for (anonymous namespace)::x", NULL},
    {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write",
     "core::fmt::write.llvm.123"},
    {"_ZN25$LT$T$u20$as$u20$a..B$GT$1f17h0123456789abcdefE", "<T as a::B>::f", NULL},
    {"_RNvCs1234_7mycrate3foo.cold", "mycrate::foo.cold", NULL},
    {"__solver_MOD_step.part.0", "solver::step.part.0", NULL},
};

static void names_are_demangled(void **state)
{
    (void)state;
    for (size_t i = 0; i < NSP_LENGTH(names); i++) {
        NSP_AUTO_FREE char *plain = nsp_name_plain(names[i].symbol);
        NSP_AUTO_FREE char *typed = nsp_name_typed(names[i].symbol);
        assert_string_equal(plain, names[i].plain ? names[i].plain : names[i].symbol);
        assert_string_equal(typed, names[i].typed ? names[i].typed : plain);
    }
}

static size_t columns(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

/* With just the room that `expected` takes. */
static void assert_shortens(const char *plain, const char *expected)
{
    NSP_AUTO_FREE char *result = nsp_name_shorten(plain, columns(expected));
    assert_string_equal(result, expected);
}

static void arguments_give_way_then_scopes_then_the_middle(void **state)
{
    (void)state;
    const char *name = "outer::inner::Map<Key<long>, Value>::lookup";
    assert_shortens(name, name);
    assert_shortens(name, "outer::inner::Map<Key<…>, Value>::lookup");
    assert_shortens(name, "outer::inner::Map<…>::lookup");
    assert_shortens(name, "…::inner::Map<…>::lookup");
    assert_shortens(name, "…::Map<…>::lookup");
    assert_shortens(name, "…::lookup");
    assert_shortens(name, "…");
    assert_shortens(name, "");
    assert_shortens("a_long_function_name", "a_lon…name");
}

static void operators_are_not_brackets(void **state)
{
    (void)state;
    assert_shortens("Set<long>::operator<", "Set<…>::operator<");
    assert_shortens("Set<long>::operator->", "Set<…>::operator->");
    assert_shortens("std::operator<< <char, Traits>", "std::operator<< <…>");
    assert_shortens("std::operator>><char, Traits>", "std::operator>><…>");
    assert_shortens("call<&Set::operator>, long>", "call<…>");
    assert_shortens("pick<((1)<(2)), long>::get", "pick<…>::get");
    assert_shortens("Name::operator std::string", "…::operator std::string");
    assert_shortens("my_operator<long>", "my_operator<…>");
}

static void lambdas_and_rust_paths_keep_their_shape(void **state)
{
    (void)state;
    assert_shortens("run(long)::{lambda(a::B)#1}::operator()", "run(…)::{lambda(…)#1}::operator()");
    assert_shortens("(anonymous namespace)::Set<long>::add", "(anonymous namespace)::Set<…>::add");
    const char *name = "<alloc::vec::Vec<fn() -> u8> as core::ops::Drop>::drop";
    assert_shortens(name, "<alloc::vec::Vec<…> as core::ops::Drop>::drop");
    assert_shortens(name, "<…::Vec<…> as …::Drop>::drop");
    assert_shortens(name, "…::drop");
    assert_shortens("core::slice::<impl [T]>::sort::<u64>", "…::<impl [T]>::sort::<…>");
}

static void characters_are_not_split(void **state)
{
    (void)state;
    assert_shortens("größenänderung", "größenänderung");
    assert_shortens("größenänderung", "grö…ung");
}

static void stems_lose_only_clone_suffixes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"f", ".cold"},
        {"f2", ".constprop.0.isra.12.cold"},
        {"f", ".part.1.lto_priv.0"},
        {"a::f<int>", ".llvm.1234567"},
        {"f", ".cold.1"},
        {"main._omp_fn.0", ""},
        {"nested.0", ".cold"},
        {"os.partial", ""},
        {"f.cold1", ""},
        {".cold", ""},
        {"123", ""},
    };
    for (size_t i = 0; i < NSP_LENGTH(cases); i++) {
        NSP_AUTO_FREE char *name = nsp_format("%s%s", cases[i][0], cases[i][1]);
        assert_int_equal(nsp_name_stem_length(name), strlen(cases[i][0]));
    }
}

static void damaged_names_still_fit(void **state)
{
    (void)state;
    static const char noise[] = "<>()[]{}:: -._019EINZ\xc3\xa4";
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        size_t pick = test_random(&seed) % NSP_LENGTH(names);
        NSP_AUTO_FREE char *symbol =
            nsp_strdup(round % 2 && names[pick].typed ? names[pick].typed : names[pick].symbol);
        size_t length = strlen(symbol), width = test_random(&seed) % 40;
        for (int hit = 0; length && hit <= round % 5; hit++) {
            size_t at = test_random(&seed) % length;
            symbol[at] = noise[test_random(&seed) % sizeof noise]; /* Its NUL cuts the name off. */
        }
        NSP_AUTO_FREE char *typed = nsp_name_typed(symbol);
        NSP_AUTO_FREE char *plain = nsp_name_plain(symbol);
        NSP_AUTO_FREE char *fitted = nsp_name_shorten(plain, width);
        assert_true(*typed || !*symbol);
        assert_true(columns(fitted) <= width);
        assert_true(!width || !strcmp(fitted, plain) || strstr(fitted, "…"));
        assert_true(nsp_name_stem_length(plain) <= strlen(plain));
    }
}

static void a_name_of_many_scopes_keeps_its_last(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct nsp_bytes name = {0};
    for (int scope = 0; scope < 80000; scope++)
        nsp_put_bytes(&name, "a::", 3);
    nsp_put_string(&name, "last");
    assert_shortens((char *)name.items, "…::last");
}

/* Each template argument is A<the one before, the one before>. */
static char *doubling_symbol(int levels)
{
    NSP_AUTO_FREE char *start = nsp_strdup("_Z1fI1AIiiE");
    for (int i = 0; i < levels; i++) {
        char earlier = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i];
        nsp_text_append(&start, "", "S0_IS%c_S%c_E", earlier, earlier);
    }
    return nsp_format("%sEvv", start);
}

static void a_name_that_would_take_gigabytes_stays_mangled(void **state)
{
    (void)state;
    NSP_AUTO_FREE char *small = doubling_symbol(1), *plain = nsp_name_plain(small);
    assert_string_equal(plain, "f<A<int, int>, A<A<int, int>, A<int, int> > >");
    NSP_AUTO_FREE char *huge = doubling_symbol(35), *typed = nsp_name_typed(huge);
    assert_string_equal(typed, huge);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(a_name_that_would_take_gigabytes_stays_mangled),
        cmocka_unit_test(arguments_give_way_then_scopes_then_the_middle),
        cmocka_unit_test(a_name_of_many_scopes_keeps_its_last),
        cmocka_unit_test(operators_are_not_brackets),
        cmocka_unit_test(lambdas_and_rust_paths_keep_their_shape),
        cmocka_unit_test(characters_are_not_split),
        cmocka_unit_test(stems_lose_only_clone_suffixes),
        cmocka_unit_test(damaged_names_still_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
