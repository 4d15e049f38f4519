#include "export/sample_csv.h"

#include "export/labels.h"
#include "query/samples/sample_cursor.h"

static const char header[] = "pid,tid,thread,process_name,thread_name,name,module,kind,time_ns,"
                             "weight_ns,file,line,address,inlined,depth,stack\r\n";

struct csv {
    struct nsp_trace *trace;
    struct nsp_sample_cursor *cursor;
    struct nsp_snippets cells, frames; /* By label: its name and module, and its part of a stack. */
    struct nsp_map process_names, files; /* The second is from a path's pointer to its cell. */
    uint32_t thread;
    struct nsp_snippet thread_cells;
    struct nsp_output output;
};

static void write_figure(struct nsp_output *output, bool known, uint64_t value)
{
    if (known)
        nsp_output_integer(output, value);
    nsp_output_text(output, ",");
}

static void write_file(struct csv *csv, const char *file)
{
    if (file && !nsp_map_get(&csv->files, (uintptr_t)file))
        nsp_map_put(&csv->files, (uintptr_t)file, (uintptr_t)nsp_export_csv_text(file));
    if (file)
        nsp_output_text(&csv->output, nsp_map_get_pointer(&csv->files, (uintptr_t)file));
    nsp_output_text(&csv->output, ",");
}

/* As in folded stacks. */
static void write_stack(struct csv *csv, size_t depth)
{
    nsp_output_text(&csv->output, "\"");
    for (size_t i = depth; i-- > 0;) {
        uint32_t label = nsp_label_of_function(nsp_sample_cursor_frame(csv->cursor, i)->function);
        struct nsp_snippet *frame = &csv->frames.items[label];
        if (!frame->text) {
            NSP_AUTO_FREE char *name = nsp_folded_name(csv->trace, label);
            nsp_snippet_set(frame, nsp_export_csv_text(name));
        }
        nsp_output_bytes(&csv->output, frame->text + 1, frame->size - 2); /* Without its quotes. */
        nsp_output_text(&csv->output, i ? ";" : "\"\r\n");
    }
}

static void write_row(struct csv *csv, const struct nsp_stack_sample *sample)
{
    struct nsp_output *output = &csv->output;
    const struct nsp_sample_frame *frame = nsp_sample_cursor_frame(csv->cursor, 0);
    uint32_t label = nsp_label_of_function(frame->function);
    if (!csv->thread_cells.text || sample->thread != csv->thread)
        nsp_snippet_set(&csv->thread_cells, nsp_csv_thread_cells(csv->trace, &csv->process_names,
                                                                 csv->thread = sample->thread));
    if (!csv->cells.items[label].text)
        nsp_snippet_set(&csv->cells.items[label], nsp_csv_name_cells(csv->trace, label));
    nsp_output_snippet(output, &csv->thread_cells);
    nsp_output_snippet(output, &csv->cells.items[label]);
    nsp_output_text(output, sample->off_cpu ? "blocked," : "running,");
    write_figure(output, true, sample->time_ns);
    write_figure(output, sample->weight_ns, sample->weight_ns);
    write_file(csv, frame->file);
    write_figure(output, frame->line, frame->line);
    write_figure(output, frame->address, frame->address);
    nsp_output_text(output, frame->inlined ? "true," : "false,");
    write_figure(output, true, sample->depth - 1);
    write_stack(csv, sample->depth);
}

static void release_csv(struct csv *csv)
{
    nsp_sample_cursor_close(csv->cursor);
    nsp_snippets_release(&csv->cells);
    nsp_snippets_release(&csv->frames);
    nsp_map_free_values(&csv->process_names);
    nsp_map_free_values(&csv->files);
    free(csv->thread_cells.text);
}

struct nsp_error *nsp_export_sample_csv(const struct nsp_export *export)
{
    NSP_CLEANUP(release_csv)
    struct csv csv = {.trace = export->trace,
                      .cells = nsp_snippets_for_labels(export->trace),
                      .frames = nsp_snippets_for_labels(export->trace),
                      .process_names = nsp_process_names(export->trace),
                      .output.stream = export->stream};
    NSP_TRY(nsp_sample_cursor_open(export->trace, NULL, NSP_BY_THREAD, &csv.cursor));
    nsp_output_text(&csv.output, header);
    for (const struct nsp_stack_sample *sample;
         !ferror_unlocked(export->stream) && (sample = nsp_sample_cursor_next(csv.cursor));)
        write_row(&csv, sample);
    nsp_output_flush(&csv.output);
    return NULL;
}
