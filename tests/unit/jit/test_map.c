#include "base/vector.h"
#include "jit/map.h"
#include "testing.h"

struct change {
    uint64_t ns, address, size;
    const struct nsp_jit_code *code;
};
struct changes NSP_VECTOR(struct change);

static struct nsp_jit_hit naive_find(const struct changes *changes, uint64_t address, uint64_t ns)
{
    const struct change *newest = NULL, *next = NULL;
    NSP_EACH (change, changes) {
        if (address < change->address || address - change->address >= change->size)
            continue;
        if (change->ns <= ns && (!newest || change->ns >= newest->ns))
            newest = change;
        if (change->ns > ns && change->code && (!next || change->ns < next->ns) &&
            change->ns - ns <= NSP_JIT_MOST_LATE_NS)
            next = change;
    }
    const struct change *found = newest && newest->code ? newest : next;
    return found ? (struct nsp_jit_hit){found->code, address - found->address}
                 : (struct nsp_jit_hit){0};
}

static const struct nsp_jit_code *load(struct nsp_jit_map *map, uint64_t ns, uint64_t address,
                                       uint32_t size)
{
    return nsp_jit_map_load(
        map, ns, &(struct nsp_jit_code){.function.name = "f", .address = address, .size = size});
}

static void agrees_with_a_naive_model(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed, span = 16 << seed % 10, tick = NSP_JIT_MOST_LATE_NS / 8;
        uint64_t base = (uint64_t[]){0, 0x7f0000000000 - span / 2, -span}[seed % 3];
        struct nsp_jit_map *map = nsp_jit_map_create();
        NSP_AUTO_VECTOR struct changes changes = {0};
        for (unsigned step = 0; step < 600; step++) {
            uint64_t choice = test_random(&random) % 12;
            struct change change = {.ns = test_random(&random) % 64 * tick,
                                    .address = base + test_random(&random) % span,
                                    .size = test_random(&random) % (1 + (span >> step % 6))};
            if (choice < 2) {
                change.code = load(map, change.ns, change.address, (uint32_t)change.size);
            } else if (choice == 2 && nsp_jit_map_count(map)) {
                change.code = nsp_jit_map_code(map, test_random(&random) % nsp_jit_map_count(map));
                change.size = change.code->size;
                nsp_jit_map_move(map, change.ns, change.code, change.address);
            } else if (choice == 3) {
                nsp_jit_map_unload(map, change.ns, change.address, change.size);
            } else {
                for (uint64_t ns = change.ns % (7 * tick); ns < 70 * tick; ns += 7 * tick - 1) {
                    struct nsp_jit_hit wanted = naive_find(&changes, change.address, ns);
                    struct nsp_jit_hit got = nsp_jit_map_find(map, change.address, ns);
                    assert_ptr_equal(got.code, wanted.code);
                    assert_int_equal(got.offset, wanted.offset);
                }
                continue;
            }
            NSP_PUSH(&changes, change);
        }
        nsp_jit_map_destroy(map);
    }
}

/* A search that went back through the reloads one by one would take 10^10 steps. */
static void reloads_do_not_hide_a_neighbour(void **state)
{
    (void)state;
    struct nsp_jit_map *map = nsp_jit_map_create();
    const struct nsp_jit_code *wide = load(map, 0, 0xf00, 0x200);
    for (uint64_t ns = 1; ns <= 150000; ns++) {
        const struct nsp_jit_code *narrow = load(map, ns, 0xf70, 0x100);
        assert_ptr_equal(nsp_jit_map_find(map, 0xf00, ns).code, wide);
        assert_ptr_equal(nsp_jit_map_find(map, 0x1000, ns).code, narrow);
    }
    assert_int_equal(nsp_jit_map_find(map, 0x1000, 777).code->number, 777);
    nsp_jit_map_destroy(map);
}

static void a_load_is_copied_with_its_lines_in_order(void **state)
{
    (void)state;
    char file[] = "a.c", name[] = "inner";
    uint8_t bytes[] = {1, 2, 3, 4};
    struct nsp_jit_line lines[] = {
        {3, 0, {file, 30, 0}}, {1, 0, {file, 10, 0}}, {1, 0, {"a.c", 11, 0}}};
    struct nsp_jit_frame frame = {{name, {file, 1, 0}}, NSP_JIT_NO_FRAME, {file, 2, 0}};
    struct nsp_jit_map *map = nsp_jit_map_create();
    const struct nsp_jit_code *code = nsp_jit_map_load(map, 0,
                                                       &(struct nsp_jit_code){.size = 4,
                                                                              .bytes = bytes,
                                                                              .lines = lines,
                                                                              .line_count = 3,
                                                                              .frames = &frame,
                                                                              .frame_count = 1});
    file[0] = name[0] = 'x';
    bytes[3] = 0;
    assert_null(nsp_jit_line_at(code, 0));
    assert_int_equal(nsp_jit_line_at(code, 2)->at.line, 11);
    assert_int_equal(nsp_jit_line_at(code, 3)->at.line, 30);
    assert_string_equal(code->frames->call.file, "a.c");
    assert_ptr_equal(code->lines[1].at.file, code->frames->call.file);
    assert_string_equal(code->frames->function.name, "inner");
    assert_int_equal(code->bytes[3], 4);
    nsp_jit_map_destroy(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_naive_model),
        cmocka_unit_test(reloads_do_not_hide_a_neighbour),
        cmocka_unit_test(a_load_is_copied_with_its_lines_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
