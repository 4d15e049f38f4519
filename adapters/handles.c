#include "adapters/handles.h"

static void push(struct handled **list, struct handled *item)
{
    item->next = *list;
    *list = item;
}

/* Without memory, the chains just get longer. */
static void grow(struct handles *table)
{
    struct handles larger = {.count = table->count, .mask = table->mask * 4 + 3};
    larger.buckets = (struct handled **)calloc(larger.mask + 1, sizeof(struct handled *));
    if (!larger.buckets)
        return;
    for (size_t i = 0; i <= table->mask; i++) {
        struct handled *oldest_first = NULL, *next = NULL;
        for (struct handled *item = table->mask ? table->buckets[i] : table->only; item;
             item = next) {
            next = item->next;
            push(&oldest_first, item);
        }
        for (struct handled *item = oldest_first; item; item = next) {
            next = item->next;
            push(handles_bucket(&larger, item->handle), item);
        }
    }
    free((void *)table->buckets);
    *table = larger;
}

void handles_add(struct handles *table, struct handled *item)
{
    if (++table->count > table->mask)
        grow(table);
    push(handles_bucket(table, item->handle), item);
}
