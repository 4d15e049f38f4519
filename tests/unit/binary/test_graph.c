#include "testing.h"

#include "binary/graph.h"
#include "samples.h"

enum {
    FUNCTIONS = 200,
    MOST_BLOCKS = 64
};

/* Random branches between up to 24 labels, so most loops have several entries. */
static void write_random_functions(void)
{
    FILE *file = fopen("random.s", "w");
    uint64_t seed = 1;
    for (int i = 0; i < FUNCTIONS; i++) {
        fprintf(file, ".type f%d, @function\nf%d:\n", i, i);
        uint64_t labels = 1 + test_random(&seed) % 24;
        for (uint64_t label = 0; label < labels; label++)
            fprintf(file, ".L%d_%d: inc %%eax; %s .L%d_%d\n", i, (int)label,
                    test_random(&seed) % 8 ? "jc" : "jmp", i, (int)(test_random(&seed) % labels));
        fprintf(file, "ret\n.size f%d, . - f%d\n", i, i);
    }
    fputs(".section .note.GNU-stack, \"\", @progbits\n", file);
    assert_int_equal(fclose(file), 0);
}

static int set_up(void **state)
{
    int status = scratch_enter(state);
    write_random_functions();
    sample_run("gcc -shared -nostdlib random.s -o random.so");
    sample_write("real.cpp",
                 "int g(int);\n"
                 "int f(int n) { while (n--) try { switch (g(n)) {\n"
                 "case 0: g(5); case 1: g(6); case 2: g(7); case 3: g(8); case 4: g(9);\n"
                 "} } catch (int) { g(0); } return n; }\n");
    sample_run("g++ -O2 -shared -fPIC real.cpp -o real.so");
    return status;
}

static void for_each_graph(const struct nsp_elf *elf, void (*check)(const struct nsp_graph *graph))
{
    NSP_CLEANUP(nsp_functions_deinit) struct nsp_functions functions;
    NSP_CLEANUP(nsp_flow_deinit) struct nsp_flow_map flow;
    NSP_CLEANUP(nsp_code_map_deinit) struct nsp_code_map map;
    NSP_CLEANUP(nsp_graph_deinit) struct nsp_graph graph = {0};
    nsp_functions_init(&functions, elf, false);
    nsp_flow_scan(&flow, &functions, NULL);
    nsp_code_map_init(&map, &functions, &flow);
    for (uint32_t i = 0; i < functions.count; i++) {
        if (functions.items[i].parent != i)
            continue;
        nsp_graph_load(&graph, &map, i);
        nsp_graph_find_loops(&graph);
        check(&graph);
    }
}

/* Sets of blocks are bits. */
static uint64_t members_of(const struct nsp_graph *graph, uint32_t wanted)
{
    uint64_t members = 0;
    for (size_t i = 0; i < graph->blocks.count; i++) {
        uint32_t loop = graph->blocks.items[i].loop;
        while (loop != wanted && loop != NSP_NO_LOOP)
            loop = graph->loops.items[loop].parent;
        members |= (uint64_t)(loop == wanted) << i;
    }
    return members;
}

static uint64_t reached_from(const struct nsp_graph *graph, size_t start, uint64_t within)
{
    uint64_t reached = 0;
    for (size_t round = 0; round < graph->blocks.count; round++)
        for (size_t i = 0; i < graph->blocks.count; i++)
            for (uint32_t edge = graph->blocks.items[i].first_edge;
                 (i == start || reached >> i & 1) && edge < graph->blocks.items[i].end_edge; edge++)
                reached |= UINT64_C(1) << graph->edges.items[edge] & within;
    return reached;
}

/* Within `parent` and without its headers, each block's cycle is just the inner loop that has it.
 */
static void check_level(const struct nsp_graph *graph, uint32_t parent)
{
    uint64_t within = members_of(graph, parent), reached[MOST_BLOCKS] = {0};
    for (size_t i = 0; i < graph->blocks.count; i++)
        if (graph->blocks.items[i].loop == parent &&
            graph->blocks.items[i].traits & NSP_BLOCK_HEADER)
            within &= ~(UINT64_C(1) << i);
    for (size_t i = 0; i < graph->blocks.count; i++)
        reached[i] = within >> i & 1 ? reached_from(graph, i, within) : 0;
    for (size_t i = 0; i < graph->blocks.count; i++) {
        uint64_t cycle = 0, expected = 0;
        for (size_t j = 0; j < graph->blocks.count; j++)
            cycle |= (reached[i] >> j & reached[j] >> i & 1) << j;
        for (uint32_t loop = 0; loop < graph->loops.count; loop++)
            if (graph->loops.items[loop].parent == parent && members_of(graph, loop) >> i & 1)
                expected = members_of(graph, loop);
        assert_int_equal(cycle, expected);
    }
}

static size_t loops_seen, irreducible_seen;

static void check_nest(const struct nsp_graph *graph)
{
    assert_in_range(graph->blocks.count, 1, MOST_BLOCKS - 1);
    check_level(graph, NSP_NO_LOOP);
    for (uint32_t i = 0; i < graph->loops.count; i++) {
        const struct nsp_loop *loop = &graph->loops.items[i];
        check_level(graph, i);
        assert_int_equal(loop->blocks, __builtin_popcountll(members_of(graph, i)));
        assert_int_equal(graph->blocks.items[loop->header].loop, i);
        uint32_t earlier = 0;
        NSP_EACH (other, &graph->loops)
            earlier += other->parent == loop->parent && other->header < loop->header;
        assert_int_equal(loop->number, earlier + 1);
        loops_seen++;
        irreducible_seen += loop->entries > 1;
    }
}

static void loops_are_the_cycles_of_random_code(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("random.so");
    for_each_graph(elf, check_nest);
    assert_true(loops_seen > FUNCTIONS && irreducible_seen > FUNCTIONS / 10);
}

static void check_catch(const struct nsp_graph *graph)
{
    const struct nsp_function *function = &graph->map->functions->items[graph->function];
    if (!function->name_count || strcmp(function->names->name, "_Z1fi") != 0)
        return;
    assert_int_equal(graph->loops.count, 1);
    bool pad_in_loop = false, part_in_loop = false;
    NSP_EACH (block, &graph->blocks) {
        pad_in_loop |= !block->loop &&
                       nsp_address_set_has(&graph->map->flow->landing_pads, block->range.start);
        part_in_loop |= !block->loop && block >= graph->blocks.items + graph->own_blocks;
        if (block->traits & NSP_BLOCK_POINTED_TO)
            assert_int_equal(block->loop, 0);
    }
    loops_seen += pad_in_loop && part_in_loop;
}

static void a_loop_holds_its_cases_and_its_cold_catch(void **state)
{
    (void)state;
    AUTO_ELF *elf = sample_open("real.so");
    loops_seen = 0;
    for_each_graph(elf, check_catch);
    assert_int_equal(loops_seen, 1);
}

static void check_bounds(const struct nsp_graph *graph)
{
    NSP_EACH (block, &graph->blocks) {
        assert_true(block->first <= block->last && block->last < graph->lines.count);
        assert_true(block->loop == NSP_NO_LOOP || block->loop < graph->loops.count);
    }
    NSP_EACH (edge, &graph->edges)
        assert_true(*edge < graph->blocks.count);
}

static void check_damaged(const struct nsp_elf *elf)
{
    for_each_graph(elf, check_bounds);
}

static void damage_keeps_it_in_bounds(void **state)
{
    (void)state;
    const char *sections[] = {".text", ".rodata", ".gcc_except_table", ".symtab"};
    for (size_t i = 0; i < NSP_LENGTH(sections); i++)
        sample_damage("real.so", sections[i], check_damaged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(loops_are_the_cycles_of_random_code),
                                       cmocka_unit_test(a_loop_holds_its_cases_and_its_cold_catch),
                                       cmocka_unit_test(damage_keeps_it_in_bounds)};
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
