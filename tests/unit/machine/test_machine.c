#include "machine/machine.h"
#include "testing.h"

#define ADDRESSES 64
#define PROCESSES 3

/* What one address of one process holds. */
struct cell {
    bool mapped;
    struct nsp_binary *binary;
    uint64_t offset;
};

static struct nsp_change random_change(uint64_t *seed, struct nsp_binary *binaries)
{
    uint32_t pid = (uint32_t)(test_random(seed) % PROCESSES);
    uint64_t choice = test_random(seed) % 20;
    if (!choice)
        return (struct nsp_change){.kind = NSP_CHANGE_EXEC, .pid = pid, .tid = pid};
    if (choice == 1)
        return (struct nsp_change){.kind = NSP_CHANGE_FORK,
                                   .pid = pid,
                                   .tid = pid,
                                   .parent.pid = (uint32_t)(test_random(seed) % PROCESSES)};
    uint64_t start = test_random(seed) % ADDRESSES, size = test_random(seed) % 20;
    return (struct nsp_change){.kind = NSP_CHANGE_MAP,
                               .pid = pid,
                               .mapping = {start, NSP_MIN(start + size, ADDRESSES),
                                           test_random(seed), &binaries[choice % 2], false, 0}};
}

static void apply_naively(struct cell cells[PROCESSES][ADDRESSES], const struct nsp_change *change)
{
    const struct nsp_foreign_mapping *mapping = &change->mapping;
    for (uint64_t at = 0; at < ADDRESSES; at++) {
        struct cell *cell = &cells[change->pid][at];
        if (change->kind == NSP_CHANGE_EXEC)
            *cell = (struct cell){0};
        else if (change->kind == NSP_CHANGE_FORK)
            *cell = cells[change->parent.pid][at];
        else if (at >= mapping->start && at < mapping->end)
            *cell = (struct cell){true, mapping->binary, mapping->offset + at - mapping->start};
    }
}

static void mappings_agree_with_a_table_of_addresses(void **state)
{
    (void)state;
    struct nsp_binary binaries[2] = {0};
    struct cell cells[PROCESSES][ADDRESSES] = {0};
    struct nsp_machine machine = {0};
    uint64_t seed = 1;
    for (uint64_t ns = 1; ns < 3000; ns++) {
        struct nsp_change change = random_change(&seed, binaries);
        change.ns = ns;
        apply_naively(cells, &change);
        nsp_machine_add(&machine, change);
        nsp_machine_advance(&machine, ns);
        struct nsp_space *space = nsp_machine_space(&machine, change.pid, false);
        for (uint64_t at = 0; at < ADDRESSES; at++) {
            const struct cell *cell = &cells[change.pid][at];
            const struct nsp_foreign_mapping *found = nsp_machine_mapping(&machine, space, at);
            assert_int_equal(found != NULL, cell->mapped);
            assert_true(!found || (found->binary == cell->binary &&
                                   found->offset + at - found->start == cell->offset));
        }
    }
    nsp_machine_deinit(&machine);
}

static uint64_t offset_at(struct nsp_machine *machine, uint64_t address)
{
    const struct nsp_foreign_mapping *found =
        nsp_machine_mapping(machine, nsp_machine_space(machine, 1, true), address);
    return found ? found->offset : 0;
}

static void an_empty_address_takes_its_next_mapping(void **state)
{
    (void)state;
    struct nsp_machine machine = {0};
    for (uint64_t ns = 30; ns; ns -= 10)
        nsp_machine_add(&machine, (struct nsp_change){.ns = ns,
                                                      .kind = NSP_CHANGE_MAP,
                                                      .pid = ns == 10 ? 2 : 1,
                                                      .mapping = {100, 200, ns, NULL, false, 0}});
    nsp_machine_sort(&machine);
    assert_int_equal(offset_at(&machine, 150), 20);
    assert_int_equal(offset_at(&machine, 200), 0);
    nsp_machine_advance(&machine, 29);
    assert_int_equal(offset_at(&machine, 150), 20);
    nsp_machine_advance(&machine, 30);
    assert_int_equal(offset_at(&machine, 150), 30);
    nsp_machine_deinit(&machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mappings_agree_with_a_table_of_addresses),
        cmocka_unit_test(an_empty_address_takes_its_next_mapping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
