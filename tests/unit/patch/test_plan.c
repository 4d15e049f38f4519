/* What must hold of any plan, checked on the C library's few thousand functions. */
#include "testing.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>

#include "patch/lifecycle.h"
#include "patch/plan.h"

struct planned {
    struct nsp_elf *elf;
    struct nsp_functions functions;
    struct nsp_flow_map flow;
    struct nsp_plan plan;
};

static void plan_libc(struct planned *planned, bool traced)
{
    Dl_info libc;
    assert_true(dladdr(stdin, &libc));
    NSP_AUTO_CLOSE int fd = open(libc.dli_fname, O_RDONLY | O_CLOEXEC);
    assert_ok(nsp_elf_open(fd, libc.dli_fname, &planned->elf));
    nsp_functions_init(&planned->functions, planned->elf, true);
    NSP_AUTO_FREE bool *only = nsp_alloc(planned->functions.count, sizeof *only);
    nsp_lifecycle_find_functions(&planned->functions, false, only);
    nsp_flow_scan(&planned->flow, &planned->functions, traced ? NULL : only);
    NSP_AUTO_FREE uint8_t *treatments = nsp_alloc(planned->functions.count, 1);
    memset(treatments, traced ? NSP_TIMED : NSP_UNTRACED, planned->functions.count);
    nsp_plan_init(&planned->plan, &(struct nsp_plan_request){.functions = &planned->functions,
                                                             .flow = &planned->flow,
                                                             .treatments = treatments});
}

static void release(struct planned *planned)
{
    nsp_plan_deinit(&planned->plan);
    nsp_flow_deinit(&planned->flow);
    nsp_functions_deinit(&planned->functions);
    nsp_elf_destroy(planned->elf);
}

static void nearly_every_function_is_traced_and_the_rest_have_reasons(void **state)
{
    (void)state;
    NSP_CLEANUP(release) struct planned libc = {0};
    plan_libc(&libc, true);
    size_t traced = 0;
    size_t refused = 0;
    for (uint32_t i = 0; i < libc.functions.count; i++) {
        const struct nsp_plan_function *function = &libc.plan.functions[i];
        if (libc.functions.items[i].parent == i)
            assert_true((function->treatment != NSP_UNTRACED) != (function->refusal != NULL));
        traced += function->treatment == NSP_TIMED;
        refused += function->refusal != NULL;
    }
    assert_true(traced > 1000 && refused * 200 < traced);
}

static void edits_neither_overlap_nor_hide_a_place_that_control_reaches(void **state)
{
    (void)state;
    NSP_CLEANUP(release) struct planned libc = {0};
    plan_libc(&libc, true);
    uint64_t free_from = 0;
    NSP_EACH (edit, &libc.plan.edits) {
        assert_true(edit->address >= free_from);
        free_from = edit->address + edit->size;
        assert_int_equal(nsp_address_set_bits(&libc.flow.entered, edit->address, edit->size) >> 1,
                         0);
        assert_true(!edit->aimed || edit->position < nsp_code_size(&libc.plan.code));
        uint32_t function = nsp_functions_find(&libc.functions, edit->address);
        assert_true(function == NSP_NO_FUNCTION || !libc.functions.items[function].hazard);
    }
    assert_true(libc.plan.edits.count > 3000);
}

static void trampolines_are_whole_instructions_with_origins_in_order(void **state)
{
    (void)state;
    NSP_CLEANUP(release) struct planned libc = {0};
    plan_libc(&libc, true);
    const struct nsp_code *code = &libc.plan.code;
    for (size_t i = 0; i < libc.plan.origins.count; i++) {
        uint32_t start = libc.plan.origins.items[i].start;
        uint32_t end = i + 1 < libc.plan.origins.count ? libc.plan.origins.items[i + 1].start
                                                       : nsp_code_size(code);
        NSP_AUTO_VECTOR struct nsp_listing listing = {0};
        assert_true(start <= end);
        assert_int_equal(nsp_listing_append(&listing, code->bytes.items + start, start, end), end);
    }
    assert_true(libc.plan.origins.count > 3000);
}

static void a_partial_scan_finds_the_system_calls_that_a_whole_one_does(void **state)
{
    (void)state;
    NSP_CLEANUP(release) struct planned whole = {0};
    NSP_CLEANUP(release) struct planned partial = {0};
    plan_libc(&whole, true);
    plan_libc(&partial, false);
    size_t followed = 0;
    NSP_EACH (site, &whole.flow.syscalls) {
        if (!nsp_syscall_is_followed(&whole.functions, site, false))
            continue;
        bool found = false;
        NSP_EACH (other, &partial.flow.syscalls)
            found |= other->address == site->address;
        assert_true(found);
        followed++;
    }
    assert_true(followed >= 8);
    assert_false(partial.plan.misses_children);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nearly_every_function_is_traced_and_the_rest_have_reasons),
        cmocka_unit_test(edits_neither_overlap_nor_hide_a_place_that_control_reaches),
        cmocka_unit_test(trampolines_are_whole_instructions_with_origins_in_order),
        cmocka_unit_test(a_partial_scan_finds_the_system_calls_that_a_whole_one_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
