#include "testing.h"

#include "base/heap.h"
#include "base/vector.h"

struct numbers NSP_VECTOR(uint64_t);

static int compare(const void *left, const void *right)
{
    return NSP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void zeroed_vector_is_empty(void **state)
{
    (void)state;
    struct numbers numbers = {0};
    NSP_SORT(&numbers, compare);
    NSP_EACH (number, &numbers)
        fail();
    NSP_RESERVE(&numbers, numbers.count);
    assert_non_null(numbers.items);
    NSP_RELEASE(&numbers);
    assert_true(!numbers.items && !numbers.count && !numbers.capacity);
}

static void growth_keeps_the_elements(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct numbers numbers = {0};
    uint64_t seed = 1, values = 2;
    for (int round = 0; round < 100; round++) {
        size_t extra = test_random(&seed) % 300;
        NSP_RESERVE(&numbers, extra);
        size_t capacity = numbers.capacity;
        for (size_t i = 0; i < extra; i++)
            NSP_PUSH(&numbers, test_random(&values));
        assert_int_equal(numbers.capacity, capacity);
    }
    values = 2;
    NSP_EACH (number, &numbers)
        assert_int_equal(*number, test_random(&values));
    NSP_SORT(&numbers, compare);
    for (size_t i = 1; i < numbers.count; i++)
        assert_true(numbers.items[i - 1] < numbers.items[i]);
}

static void an_own_element_may_be_pushed(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct numbers numbers = {0};
    NSP_PUSH(&numbers, 1);
    while (numbers.count < 1000)
        NSP_PUSH(&numbers, NSP_LAST(&numbers) + 1);
    assert_int_equal(NSP_LAST(&numbers), 1000);
}

static void erasing_keeps_the_order_of_the_rest(void **state)
{
    (void)state;
    NSP_AUTO_VECTOR struct numbers numbers = {0};
    NSP_ERASE(&numbers, 0, 0);
    for (uint64_t i = 0; i < 8; i++)
        NSP_PUSH(&numbers, i);
    NSP_ERASE(&numbers, 7, 1);
    NSP_ERASE(&numbers, 3, 2);
    NSP_ERASE(&numbers, 0, 1);
    const uint64_t rest[] = {1, 2, 5, 6};
    assert_int_equal(numbers.count, NSP_LENGTH(rest));
    assert_memory_equal(numbers.items, rest, sizeof rest);
}

static bool is_less(uint64_t a, uint64_t b)
{
    return a < b;
}

static void a_heap_gives_its_items_in_order(void **state)
{
    (void)state;
    for (uint64_t count = 1, seed = 3; count < 70; count++) {
        NSP_AUTO_VECTOR struct numbers heap = {0};
        NSP_AUTO_VECTOR struct numbers sorted = {0};
        while (sorted.count < count) {
            NSP_PUSH(&sorted, test_random(&seed) % 50);
            NSP_HEAP_PUSH(&heap, is_less, NSP_LAST(&sorted));
        }
        NSP_SORT(&sorted, compare);
        NSP_EACH (number, &sorted) {
            assert_int_equal(heap.items[0], *number);
            NSP_HEAP_POP(&heap, is_less);
        }
        assert_int_equal(heap.count, 0);
    }
}

static void strings_are_released_with_their_vector(void **state)
{
    (void)state;
    struct nsp_strings strings = {0};
    for (int i = 0; i < 10; i++)
        NSP_PUSH(&strings, nsp_format("%d", i));
    assert_string_equal(NSP_LAST(&strings), "9");
    nsp_strings_release(&strings);
    assert_int_equal(strings.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zeroed_vector_is_empty),
        cmocka_unit_test(growth_keeps_the_elements),
        cmocka_unit_test(an_own_element_may_be_pushed),
        cmocka_unit_test(erasing_keeps_the_order_of_the_rest),
        cmocka_unit_test(a_heap_gives_its_items_in_order),
        cmocka_unit_test(strings_are_released_with_their_vector),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
