/* An input is a jitdump or a perf map. It is fed in pieces, as one that is still being written is.
 */
#include "commands.h"
#include "jit/dump.h"
#include "jit/names.h"
#include "jit/perf_map.h"
#include "targets.h"
#include "unwind/table.h"

static size_t piece_size(const struct nsp_reader *input)
{
    return NSP_MIN(nsp_reader_left(input), 1 + input->size % 61 * (input->size % 67));
}

static void check_function(const struct nsp_jit_function *function)
{
    free(nsp_jit_shown_name(function));
    free(nsp_jit_shown_file(function->declared.file));
}

static void check_code(struct nsp_jit_map *map, const struct nsp_jit_code *code)
{
    check_function(&code->function);
    for (uint32_t i = 0; i < code->frame_count; i++) {
        check_function(&code->frames[i].function);
        FUZZ_CHECK(code->frames[i].parent < i || code->frames[i].parent == NSP_JIT_NO_FRAME);
    }
    for (uint32_t i = 0; i < code->line_count; i++) {
        const struct nsp_jit_line *line = &code->lines[i];
        FUZZ_CHECK(line->frame < code->frame_count || line->frame == NSP_JIT_NO_FRAME);
        FUZZ_CHECK(!i || line[-1].offset <= line->offset);
    }
    struct nsp_jit_hit hit = nsp_jit_map_find(map, code->address + code->size / 2, UINT64_MAX / 2);
    FUZZ_CHECK(!hit.code || hit.offset < hit.code->size);
    if (!code->eh_frame)
        return;
    struct nsp_unwind_table *table =
        nsp_unwind_table_over(nsp_reader_over(code->eh_frame, code->eh_frame_size),
                              code->address + code->eh_frame_offset);
    nsp_unwind_table_rule(table, code->address + code->size / 2);
    nsp_unwind_table_destroy(table);
}

void fuzz_jitdump(struct nsp_reader input)
{
    struct nsp_jit_map *map = nsp_jit_map_create();
    struct nsp_jit_clock clock = {
        .is_monotonic = input.size % 2, .ticks = input.size % 3, .ns = 1000, .ns_per_tick = 0.4};
    struct nsp_jitdump *dump = nsp_jitdump_create(map, &clock);
    for (size_t size; (size = piece_size(&input));)
        nsp_jitdump_feed(dump, nsp_read_bytes(&input, size), size);
    free(nsp_jitdump_fault(dump, true));
    for (size_t i = 0; i < nsp_jit_map_count(map); i++) {
        nsp_jitdump_find_inlining(dump, nsp_jit_map_code(map, i));
        check_code(map, nsp_jit_map_code(map, i));
    }
    nsp_jitdump_destroy(dump);
    nsp_jit_map_destroy(map);
}

void fuzz_perf_map(struct nsp_reader input)
{
    struct nsp_perf_map reader = {.map = nsp_jit_map_create()};
    struct nsp_jit_map *map = reader.map;
    for (size_t size; (size = piece_size(&input));) {
        const uint8_t *piece = nsp_read_bytes(&input, size);
        nsp_perf_map_feed(&reader, piece, size, input.offset);
    }
    free(nsp_perf_map_finish(&reader, input.size));
    for (size_t i = 0; i < nsp_jit_map_count(map); i++)
        check_code(map, nsp_jit_map_code(map, i));
    nsp_jit_map_destroy(map);
}
