#include "analysis/function_table.h"

#include "analysis/trie_codec.h"

#define CHUNK_ROWS 2048U /* Bounds the buffers that writing and reading take. */

void nsp_function_table_cover(struct nsp_function_table *table, uint32_t function)
{
    while (table->raw.count <= function)
        NSP_PUSH(&table->raw, (struct nsp_histogram){0});
}

void nsp_function_table_add(struct nsp_function_table *table, const struct nsp_node *node)
{
    struct nsp_node share = *node;
    share.flags &= NSP_NODE_STORED_FLAGS | NSP_NODE_SAMPLE_FLAGS;
    if (!(node->flags & NSP_NODE_OUTERMOST)) {
        share.flags |= NSP_NODE_RECURSIVE;
        share.total = (struct nsp_cost){0};
        share.total_doubt = (struct nsp_doubt){0};
    }
    nsp_function_table_cover(table, node->function);
    nsp_trie_absorb(&table->rows, nsp_trie_child(&table->rows, NSP_TRIE_ROOT, node->function),
                    &share);
}

void nsp_function_table_add_off_cpu(struct nsp_function_table *table, uint32_t function,
                                    struct nsp_off_cpu more)
{
    if (!more.total.steps && !more.self.steps)
        return;
    while (table->off_cpu.count <= function)
        NSP_PUSH(&table->off_cpu, {0});
    nsp_absence_add(&table->off_cpu.items[function].total, more.total);
    nsp_absence_add(&table->off_cpu.items[function].self, more.self);
}

void nsp_function_table_merge(struct nsp_function_table *into,
                              const struct nsp_function_table *from)
{
    for (size_t i = 1; i < from->rows.nodes.count; i++) {
        struct nsp_node row = from->rows.nodes.items[i];
        row.flags |= NSP_NODE_OUTERMOST;
        nsp_function_table_add(into, &row);
        if (!nsp_histogram_is_empty(&from->raw.items[row.function]))
            nsp_histogram_merge(&into->raw.items[row.function], &from->raw.items[row.function],
                                &into->raw_memory);
        nsp_function_table_add_off_cpu(into, row.function,
                                       nsp_function_table_off_cpu(from, row.function));
    }
}

static void write_blocks(const struct nsp_absence *absence, struct nsp_bytes *out)
{
    nsp_put_uleb(out, absence->blocked_steps);
    nsp_put_uleb(out, absence->blocks);
}

static void read_blocks(struct nsp_absence *absence, struct nsp_reader *in)
{
    uint64_t steps = nsp_read_uleb(in);
    /* What is not known to be preemption must not be dismissed as that. */
    absence->blocked_steps = in->failed ? absence->steps : NSP_MIN(steps, absence->steps);
    absence->blocks = nsp_read_uleb(in);
}

static void write_rows(const struct nsp_function_table *table, size_t first, size_t count,
                       struct nsp_writer *writer)
{
    /* Rows are all children of the root, so any run of them is a trie. The one before stands in for
     * the root, which is not stored. */
    struct nsp_trie run = {.nodes = {table->rows.nodes.items + first - 1, count + 1, 0}};
    NSP_AUTO_VECTOR struct nsp_bytes rows = {0};
    NSP_AUTO_VECTOR struct nsp_bytes raw = {0};
    nsp_trie_encode(&run, &rows);
    NSP_AUTO_VECTOR struct nsp_bytes off_cpu = {0};
    for (size_t i = 1; i <= count; i++) {
        uint32_t function = run.nodes.items[i].function;
        nsp_histogram_encode(&table->raw.items[function], &raw);
        nsp_put_uleb(&off_cpu, nsp_function_table_off_cpu(table, function).total.steps);
        nsp_put_uleb(&off_cpu, nsp_function_table_off_cpu(table, function).self.steps);
    }
    for (size_t i = 1; i <= count; i++) {
        struct nsp_off_cpu own = nsp_function_table_off_cpu(table, run.nodes.items[i].function);
        if (own.total.steps || own.self.steps) {
            write_blocks(&own.total, &off_cpu);
            write_blocks(&own.self, &off_cpu);
        }
    }
    struct nsp_block blocks[] = {
        {&rows, NSP_PACK_NOISE}, {&raw, NSP_PACK_NOISE}, {&off_cpu, NSP_PACK_REPEATS}};
    nsp_writer_put(writer, (struct nsp_chunk_entry){.type = NSP_CHUNK_FUNCTIONS}, blocks,
                   NSP_LENGTH(blocks), NSP_NO_LIMIT);
}

void nsp_function_table_write(const struct nsp_function_table *table, struct nsp_writer *writer)
{
    size_t end = table->rows.nodes.count;
    for (size_t first = 1; first < end; first += CHUNK_ROWS)
        write_rows(table, first, NSP_MIN(end - first, CHUNK_ROWS), writer);
}

struct nsp_error *nsp_function_table_decode(struct nsp_function_table *table,
                                            const struct nsp_chunk *chunk, size_t function_count)
{
    size_t first = NSP_MAX(table->rows.nodes.count, 1);
    /* Growing would copy the rows, and room that is not used costs nothing. */
    nsp_trie_reserve(&table->rows, NSP_MIN(function_count, NSP_MAX_NODES) + 2);
    NSP_TRY(nsp_trie_decode(&table->rows, chunk->blocks[0], function_count));
    struct nsp_reader raw = chunk->blocks[1], off_cpu = chunk->blocks[2];
    for (size_t i = first; i < table->rows.nodes.count; i++) {
        const struct nsp_node *row = &table->rows.nodes.items[i];
        if (row->parent != NSP_TRIE_ROOT || row->function == NSP_TRIE_FOLDED)
            return nsp_error_create("row %zu of the function table is misplaced", i);
        nsp_function_table_cover(table, row->function);
        nsp_histogram_decode(&table->raw.items[row->function], &raw, &table->raw_memory);
        struct nsp_off_cpu own = {.total.steps = nsp_read_uleb(&off_cpu)};
        own.self.steps = nsp_read_uleb(&off_cpu);
        nsp_function_table_add_off_cpu(table, row->function, own);
        if (raw.failed || table->raw_memory > NSP_MAX_NODES * NSP_NODE_WEIGHT)
            return nsp_error_create("row %zu of the function table is invalid", i);
    }
    for (size_t i = first; i < table->rows.nodes.count; i++) {
        uint32_t function = table->rows.nodes.items[i].function;
        struct nsp_off_cpu own = nsp_function_table_off_cpu(table, function);
        if (own.total.steps || own.self.steps) {
            read_blocks(&table->off_cpu.items[function].total, &off_cpu);
            read_blocks(&table->off_cpu.items[function].self, &off_cpu);
        }
    }
    return NULL;
}

void nsp_function_table_deinit(struct nsp_function_table *table)
{
    nsp_trie_deinit(&table->rows);
    NSP_EACH (histogram, &table->raw)
        nsp_histogram_deinit(histogram);
    NSP_RELEASE(&table->raw);
    NSP_RELEASE(&table->off_cpu);
    table->raw_memory = 0;
}
