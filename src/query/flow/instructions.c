#include "query/flow/instructions.h"

static void note_damage(struct nsp_trace *trace, struct nsp_error *err, const char *outcome)
{
    if (!trace->damage)
        trace->damage = nsp_format("The trace is corrupt (%s); %s.", err->message, outcome);
    nsp_error_destroy(err);
}

static struct nsp_error *read_chunk(struct nsp_instructions *instructions,
                                    const struct nsp_chunk_entry *entry)
{
    const struct nsp_catalog *catalog = instructions->summary->catalog;
    struct nsp_chunk chunk = {0};
    NSP_TRY(nsp_trace_file_read(nsp_summary_file(instructions->summary), entry->offset, entry->type,
                                &chunk));
    struct nsp_error *err =
        entry->type == NSP_CHUNK_CODE
            ? nsp_traced_code_read(&instructions->code, &chunk, catalog->modules.count)
            : nsp_sources_read(&instructions->sources, &chunk, catalog);
    return err ? nsp_error_in_chunk(err, entry->offset) : NULL;
}

/* Stops at the first fault, since the numbers in a code chunk count on from the one before. */
static void read_chunks(struct nsp_trace *trace, uint32_t type, const char *outcome)
{
    size_t count = 0;
    const struct nsp_chunk_entry *entries = nsp_summary_entries(trace->whole, 0, type, &count);
    struct nsp_error *err = NULL;
    for (size_t i = 0; i < count && !err; i++)
        err = read_chunk(trace->instructions, &entries[i]);
    if (err)
        note_damage(trace, err, outcome);
}

struct nsp_error *nsp_trace_instructions(struct nsp_trace *trace,
                                         const struct nsp_instructions **out)
{
    if (!trace->instructions) {
        NSP_TRY(nsp_summary_load_index(trace->whole));
        if (!trace->whole->catalog->has_instructions)
            return nsp_error_create(
                "%s holds no instructions: record them with 'nanospan record --instructions'%s",
                trace->path,
                trace->whole->catalog->has_samples ? "; annotate shows where its samples fell"
                                                   : "");
        trace->instructions = nsp_alloc(1, sizeof *trace->instructions);
        trace->instructions->summary = trace->whole;
        read_chunks(trace, NSP_CHUNK_CODE, "some instructions are missing");
        read_chunks(trace, NSP_CHUNK_SOURCES, "some instructions have no names");
        nsp_traced_code_seal(&trace->instructions->code);
        nsp_sources_seal(&trace->instructions->sources);
    }
    *out = trace->instructions;
    return NULL;
}

void nsp_instructions_destroy(struct nsp_instructions *instructions)
{
    if (!instructions)
        return;
    nsp_traced_code_deinit(&instructions->code);
    nsp_sources_deinit(&instructions->sources);
    free(instructions);
}

const struct nsp_source_row *nsp_instructions_source(const struct nsp_instructions *instructions,
                                                     uint32_t object, uint64_t address)
{
    const struct nsp_code_object *code = &instructions->code.objects.items[object];
    return nsp_sources_find(&instructions->sources, code->module, address - code->bias);
}

const struct nsp_chunk_entry *nsp_instructions_chunks(const struct nsp_instructions *instructions,
                                                      size_t thread, size_t *count)
{
    const struct nsp_summary *summary = instructions->summary;
    return nsp_summary_entries(summary, summary->catalog->threads.items[thread].track,
                               NSP_CHUNK_PIECES, count);
}
