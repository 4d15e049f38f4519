#include "testing.h"

#include "base/map.h"

static void zeroed_map_is_empty(void **state)
{
    (void)state;
    struct nsp_map map = {0};
    nsp_map_remove(&map, 7);
    assert_int_equal(nsp_map_get(&map, 7), 0);
    nsp_map_put(&map, 0, (uintptr_t)&map);
    assert_ptr_equal(nsp_map_get_pointer(&map, 0), &map);
    nsp_map_deinit(&map);
    assert_int_equal(nsp_map_get(&map, 0), 0);
}

static void compare_with_array(size_t key_count, uint64_t seed)
{
    NSP_AUTO_FREE struct nsp_map_entry *model = nsp_alloc(key_count, sizeof *model);
    for (size_t i = 1; i < key_count; i++) /* The first key is 0. */
        model[i].key = i == 1 ? UINT64_MAX : test_random(&seed);
    struct nsp_map map = {0};
    size_t count = 0;
    for (int step = 0; step < 2000; step++) {
        struct nsp_map_entry *entry = &model[test_random(&seed) % key_count];
        count -= entry->value != 0;
        entry->value = test_random(&seed) % 3;
        count += entry->value != 0;
        if (entry->value)
            nsp_map_put(&map, entry->key, entry->value);
        else
            nsp_map_remove(&map, entry->key);
        assert_int_equal(map.count, count);
        for (size_t i = 0; i < key_count; i++)
            assert_int_equal(nsp_map_get(&map, model[i].key), model[i].value);
    }
    NSP_EACH_ENTRY (entry, &map) {
        assert_int_equal(nsp_map_get(&map, entry->key), entry->value);
        count--;
    }
    assert_int_equal(count, 0);
    nsp_map_deinit(&map);
}

/* Small maps make chains wrap around the end, where removal is hardest. */
static void random_changes_match_an_array(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++)
        compare_with_array(2 + seed % 15, seed);
    compare_with_array(700, 1);
}

static void aligned_keys_stay_near_home(void **state)
{
    (void)state;
    for (unsigned shift = 0; shift <= 48; shift += 4) {
        struct nsp_map map = {0};
        for (uint64_t i = 0; i < 10000; i++)
            nsp_map_put(&map, i << shift, 1);
        size_t probes = 0;
        for (size_t at = 0; at < map.capacity; at++)
            if (map.entries[at].value)
                probes += (at - nsp_map_home(&map, map.entries[at].key)) & (map.capacity - 1);
        assert_in_range(probes, 0, 4 * map.count);
        nsp_map_deinit(&map);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zeroed_map_is_empty),
        cmocka_unit_test(random_changes_match_an_array),
        cmocka_unit_test(aligned_keys_stay_near_home),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
