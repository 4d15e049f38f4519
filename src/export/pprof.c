/* pprof's profile.proto, gzipped: a sample for each call path, with its calls and its self time. A
 * label is the id of both a function and its one location. Sampled stacks have a location for each
 * frame instead, with its lines. */
#include <xxhash.h>

#include "export/export.h"
#include "export/gzip.h"
#include "export/labels.h"
#include "export/protobuf.h"
#include "query/samples/samples.h"
#include "text/text.h"

/* Field numbers, from proto/profile.proto in pprof's source. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,

    TYPE_NAME = 1,
    TYPE_UNIT = 2,

    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_TAG = 3,
    TAG_KEY = 1,
    TAG_TEXT = 2,

    MAPPING_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILES = 8,
    MAPPING_HAS_LINES = 9,

    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,

    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_SYMBOL = 3,
    FUNCTION_FILE = 4,
    FUNCTION_START_LINE = 5,
};

struct pprof {
    struct nsp_trace *trace;
    struct nsp_gzip *gzip;
    struct nsp_bytes fields, strings; /* Of the profile, waiting to be compressed. */
    struct nsp_map string_numbers;    /* From a text's hash to 1 + its place in the table. */
    bool *described;                  /* By label. */
    bool has_loops;
    uint64_t *iterations;                /* Like `calls`. */
    uint64_t *calls;                     /* By label, in the samples so far. */
    struct nsp_map functions, locations; /* Of sampled stacks: from a hash to an id. */
    uint64_t *module_ends;               /* Past the last function of each that ran; else 0. */
};

/* The table's entries may lie anywhere among the other fields, as long as they keep their order. */
static uint64_t string_number(struct pprof *pprof, const char *text)
{
    uint64_t key = nsp_map_key_of(text);
    if (!nsp_map_get(&pprof->string_numbers, key)) {
        NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
        nsp_proto_string(&pprof->strings, PROFILE_STRING, harmless);
        nsp_map_put(&pprof->string_numbers, key, pprof->string_numbers.count + 1);
    }
    return nsp_map_get(&pprof->string_numbers, key) - 1;
}

static void put_text(struct pprof *pprof, unsigned field, const char *text)
{
    nsp_proto_integer(&pprof->fields, field, string_number(pprof, text));
}

static void compress_waiting(struct pprof *pprof)
{
    nsp_gzip_write(pprof->gzip, pprof->strings.items, pprof->strings.count);
    nsp_gzip_write(pprof->gzip, pprof->fields.items, pprof->fields.count);
    pprof->strings.count = pprof->fields.count = 0;
}

static void put_type(struct pprof *pprof, unsigned field, const char *name, const char *unit)
{
    size_t type = nsp_proto_begin(&pprof->fields, field);
    put_text(pprof, TYPE_NAME, name);
    put_text(pprof, TYPE_UNIT, unit);
    nsp_proto_end(&pprof->fields, type);
}

static void put_traced_types(struct pprof *pprof, const struct nsp_summary *summary)
{
    put_type(pprof, PROFILE_SAMPLE_TYPE, "calls", "count");
    put_type(pprof, PROFILE_SAMPLE_TYPE, "time", "nanoseconds");
    NSP_EACH (function, &summary->catalog->functions)
        pprof->has_loops |= function->role == NSP_IS_LOOP;
    if (pprof->has_loops)
        put_type(pprof, PROFILE_SAMPLE_TYPE, NSP_ITERATIONS_NAME, "count");
    if (summary->catalog->has_instructions)
        put_type(pprof, PROFILE_SAMPLE_TYPE, "instructions", "count");
}

static void put_sampled_types(struct pprof *pprof, const struct nsp_sampling *sampling)
{
    put_type(pprof, PROFILE_SAMPLE_TYPE, "samples", "count");
    if (!sampling->period_ns)
        return;
    put_type(pprof, PROFILE_SAMPLE_TYPE, "time", "nanoseconds");
    if (sampling->off_cpu)
        put_type(pprof, PROFILE_SAMPLE_TYPE, "off_cpu", "nanoseconds");
    put_type(pprof, PROFILE_PERIOD_TYPE, "time", "nanoseconds");
    nsp_proto_integer(&pprof->fields, PROFILE_PERIOD, sampling->period_ns);
}

static void put_heading(struct pprof *pprof, const struct nsp_export *export)
{
    const struct nsp_summary *summary = &pprof->trace->summary;
    string_number(pprof, ""); /* It must come first. */
    if (summary->of_samples)
        put_sampled_types(pprof, &summary->catalog->sampling);
    else
        put_traced_types(pprof, summary);
    put_text(pprof, PROFILE_DEFAULT_SAMPLE_TYPE, nsp_summary_measure(summary));
    nsp_proto_integer(&pprof->fields, PROFILE_TIME,
                      (uint64_t)summary->catalog->start_unix_ns +
                          nsp_ns_of_steps(1, summary->start_ns));
    nsp_proto_integer(&pprof->fields, PROFILE_DURATION, nsp_ns_of_steps(1, summary->duration_ns));

    NSP_AUTO_FREE char *command = nsp_export_command(export);
    NSP_AUTO_FREE char *title = nsp_format("Command: %s", command);
    put_text(pprof, PROFILE_COMMENT, title);
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_export_notices(export, true);
    NSP_EACH (notice, &notices) {
        NSP_AUTO_FREE char *comment =
            nsp_format("%s%s", notice->warning ? "Warning: " : "", notice->message);
        put_text(pprof, PROFILE_COMMENT, comment);
    }
    if (summary->folded_calls)
        put_text(pprof, PROFILE_COMMENT,
                 "Here the time of folded paths belongs to (rare calls), not to their functions.");
}

/* With its own file and line, unless `file` is another that some of its lines are in. */
static void put_function(struct pprof *pprof, uint64_t id, uint32_t label, const char *file)
{
    struct nsp_bytes *fields = &pprof->fields;
    const struct nsp_trace_function *function = nsp_label_function(pprof->trace, label);
    NSP_AUTO_FREE char *name = nsp_label_name(pprof->trace, label);
    size_t entry = nsp_proto_begin(fields, PROFILE_FUNCTION);
    nsp_proto_integer(fields, FUNCTION_ID, id);
    put_text(pprof, FUNCTION_NAME, name);
    if (function) {
        /* pprof rewrites a name that equals its symbol, taking it to be not demangled yet. */
        NSP_AUTO_FREE char *symbol = nsp_text_harmless(function->symbol, true);
        bool is_own = !file || !strcmp(file, function->file);
        put_text(pprof, FUNCTION_SYMBOL, strcmp(symbol, name) != 0 ? symbol : "");
        put_text(pprof, FUNCTION_FILE, is_own ? function->file : file);
        nsp_proto_integer(fields, FUNCTION_START_LINE, is_own ? function->line : 0);
    }
    nsp_proto_end(fields, entry);
}

static void put_address(struct pprof *pprof, uint32_t module, uint64_t address)
{
    uint64_t *end = &pprof->module_ends[module];
    *end = NSP_MAX(*end, NSP_MAX(address + 1, address));
    nsp_proto_integer(&pprof->fields, LOCATION_MAPPING, module + 1);
    nsp_proto_integer(&pprof->fields, LOCATION_ADDRESS, address);
}

static void put_line(struct pprof *pprof, uint64_t function, uint32_t number)
{
    size_t line = nsp_proto_begin(&pprof->fields, LOCATION_LINE);
    nsp_proto_integer(&pprof->fields, LINE_FUNCTION, function);
    nsp_proto_integer(&pprof->fields, LINE_NUMBER, number);
    nsp_proto_end(&pprof->fields, line);
}

static void put_tag(struct pprof *pprof, const char *key, const char *text)
{
    size_t tag = nsp_proto_begin(&pprof->fields, SAMPLE_TAG);
    put_text(pprof, TAG_KEY, key);
    put_text(pprof, TAG_TEXT, text);
    nsp_proto_end(&pprof->fields, tag);
}

/* Unless that has been done. */
static void describe_function(struct pprof *pprof, uint32_t number)
{
    uint32_t label = nsp_label_of_function(number);
    if (pprof->described[label])
        return;
    const struct nsp_trace_function *function = nsp_label_function(pprof->trace, label);
    put_function(pprof, label, label, NULL);
    size_t location = nsp_proto_begin(&pprof->fields, PROFILE_LOCATION);
    nsp_proto_integer(&pprof->fields, LOCATION_ID, label);
    if (function)
        put_address(pprof, function->module, function->address);
    put_line(pprof, label, function ? function->line : 0);
    nsp_proto_end(&pprof->fields, location);
    pprof->described[label] = true;
}

/* Innermost first. */
static void put_location(struct pprof *pprof, uint32_t function)
{
    nsp_put_uleb(&pprof->fields, nsp_label_of_function(function));
}

static void put_values(struct pprof *pprof, const struct nsp_figures *figures)
{
    nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, figures->calls);
    nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, nsp_ns_of_steps(1, figures->self_ns));
    if (pprof->has_loops)
        nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, figures->iterations);
    if (pprof->trace->summary.catalog->has_instructions)
        nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, figures->self_instructions);
    if (!figures->timed)
        put_tag(pprof, "kind", "counted");
}

static void put_path(struct pprof *pprof, const struct nsp_tree *tree, uint32_t index)
{
    const struct nsp_tree_node *node = &tree->items[index];
    struct nsp_figures own = node->figures;
    own.calls = node->function == NSP_FOLDED ? 0 : own.calls;
    describe_function(pprof, node->function);
    if (!own.calls && !nsp_ns_of_steps(1, own.self_ns) && !own.iterations && !own.self_instructions)
        return;
    pprof->calls[nsp_label_of_function(node->function)] += own.calls;
    pprof->iterations[nsp_label_of_function(node->function)] += node->figures.iterations;
    size_t sample = nsp_proto_begin(&pprof->fields, PROFILE_SAMPLE);
    size_t locations = nsp_proto_begin(&pprof->fields, SAMPLE_LOCATIONS);
    for (; index != NSP_NO_PARENT; index = tree->items[index].parent)
        put_location(pprof, tree->items[index].function);
    nsp_proto_end(&pprof->fields, locations);
    put_values(pprof, &own);
    nsp_proto_end(&pprof->fields, sample);
}

/* The calls that are in no path of the tree, so that each function's count is exact. */
static void put_folded_calls(struct pprof *pprof, const struct nsp_function_row *row)
{
    uint64_t placed = pprof->calls[nsp_label_of_function(row->function)];
    if (row->figures.calls <= placed)
        return;
    describe_function(pprof, row->function);
    describe_function(pprof, NSP_FOLDED);
    size_t sample = nsp_proto_begin(&pprof->fields, PROFILE_SAMPLE);
    size_t locations = nsp_proto_begin(&pprof->fields, SAMPLE_LOCATIONS);
    put_location(pprof, row->function);
    put_location(pprof, NSP_FOLDED);
    nsp_proto_end(&pprof->fields, locations);
    uint64_t iterations = pprof->iterations[nsp_label_of_function(row->function)];
    iterations = row->figures.iterations - NSP_MIN(iterations, row->figures.iterations);
    put_values(pprof, &(struct nsp_figures){.calls = row->figures.calls - placed,
                                            .iterations = iterations,
                                            .timed = row->figures.timed});
    nsp_proto_end(&pprof->fields, sample);
}

static void put_paths(struct pprof *pprof, const struct nsp_export *export)
{
    NSP_AUTO_VECTOR struct nsp_tree tree = nsp_trace_tree(export->trace, export->times);
    for (uint32_t i = 0; i < tree.count && !ferror_unlocked(export->stream); i++) {
        put_path(pprof, &tree, i);
        if (pprof->fields.count >= NSP_OUTPUT_SIZE)
            compress_waiting(pprof);
    }
    NSP_AUTO_VECTOR struct nsp_function_rows rows =
        nsp_trace_functions(export->trace, export->times);
    NSP_EACH (row, &rows)
        put_folded_calls(pprof, row);
}

/* A file belongs to a function here, and not to a line. */
static uint64_t function_id(struct pprof *pprof, const struct nsp_sampled_level *level)
{
    uint64_t key =
        (uint64_t)level->function << 32 | string_number(pprof, level->file ? level->file : "");
    if (!nsp_map_get(&pprof->functions, key)) {
        nsp_map_put(&pprof->functions, key, pprof->functions.count + 1);
        put_function(pprof, pprof->functions.count, nsp_label_of_function(level->function),
                     level->file);
    }
    return nsp_map_get(&pprof->functions, key);
}

/* `shown` are the levels that the filter leaves of one frame, outermost first. */
static uint64_t location_id(struct pprof *pprof, const struct nsp_stack_level *shown, size_t count)
{
    uint64_t key = XXH3_64bits(shown, count * sizeof *shown),
             id = nsp_map_get(&pprof->locations, key);
    if (id)
        return id;
    nsp_map_put(&pprof->locations, key, id = pprof->locations.count + 1);
    const struct nsp_sample_set *set = &pprof->trace->samples->set;
    const struct nsp_sampled_frame *frame = &set->frames.frames.items[shown->frame];
    const struct nsp_sampled_level *levels = nsp_frame_levels(set, frame);
    for (size_t i = 0; i < count; i++) /* They cannot be put inside the location. */
        function_id(pprof, &levels[shown[i].level]);
    size_t location = nsp_proto_begin(&pprof->fields, PROFILE_LOCATION);
    nsp_proto_integer(&pprof->fields, LOCATION_ID, id);
    put_address(pprof, frame->module, frame->address);
    for (size_t i = count; i-- > 0;)
        put_line(pprof, function_id(pprof, &levels[shown[i].level]), levels[shown[i].level].line);
    nsp_proto_end(&pprof->fields, location);
    return id;
}

static void put_stack(struct pprof *pprof, const struct nsp_sample_sum *sum,
                      const struct nsp_stack_levels *levels)
{
    NSP_AUTO_VECTOR struct nsp_bytes ids = {0};
    for (size_t end = levels->count, first; end; end = first) {
        const struct nsp_stack_level *items = levels->items;
        for (first = end - 1; first && items[first - 1].frame == items[first].frame &&
                              items[first - 1].level > items[first].level;)
            first--;
        nsp_put_uleb(&ids, location_id(pprof, items + first, end - first));
    }
    const struct nsp_sampling *sampling = &pprof->trace->whole->catalog->sampling;
    size_t sample = nsp_proto_begin(&pprof->fields, PROFILE_SAMPLE);
    nsp_proto_field(&pprof->fields, SAMPLE_LOCATIONS, NSP_WIRE_SIZED, ids.count);
    nsp_put_bytes(&pprof->fields, ids.items, ids.count);
    nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, sum->count);
    if (sampling->period_ns)
        nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, sum->weight_ns);
    if (sampling->period_ns && sampling->off_cpu)
        nsp_proto_integer(&pprof->fields, SAMPLE_VALUE, sum->off_cpu ? sum->weight_ns : 0);
    put_tag(pprof, "thread", pprof->trace->whole->threads.items[sum->thread].name);
    nsp_proto_end(&pprof->fields, sample);
}

static void put_stacks(struct pprof *pprof, const struct nsp_export *export)
{
    const struct nsp_trace_samples *samples = pprof->trace->samples;
    NSP_AUTO_VECTOR struct nsp_stack_levels levels = {0};
    for (size_t i = 0; i < samples->sums.count && !ferror_unlocked(export->stream); i++) {
        const struct nsp_sample_sum *sum = &samples->sums.items[i];
        nsp_stack_expand(&samples->set, sum->stack, &pprof->trace->focus.sieve.scope, &levels);
        if (levels.count)
            put_stack(pprof, sum, &levels);
        if (pprof->fields.count >= NSP_OUTPUT_SIZE)
            compress_waiting(pprof);
    }
}

/* Each module is mapped at the addresses that it was linked for. The flags keep pprof from looking
 * for the binaries. */
static void put_mapping(struct pprof *pprof, size_t number)
{
    struct nsp_bytes *fields = &pprof->fields;
    const struct nsp_trace_module *module = &pprof->trace->whole->catalog->modules.items[number];
    size_t mapping = nsp_proto_begin(fields, PROFILE_MAPPING);
    nsp_proto_integer(fields, MAPPING_ID, number + 1);
    nsp_proto_integer(fields, MAPPING_LIMIT, pprof->module_ends[number]);
    put_text(pprof, MAPPING_FILE, module->path);
    put_text(pprof, MAPPING_BUILD_ID, module->build_id);
    nsp_proto_integer(fields, MAPPING_HAS_FUNCTIONS, true);
    nsp_proto_integer(fields, MAPPING_HAS_FILES, true);
    nsp_proto_integer(fields, MAPPING_HAS_LINES, true);
    nsp_proto_end(fields, mapping);
}

/* The command's own executable, or else any, or else any module that ran. A trace does not say
 * which of its modules are executables, so their names must. */
static size_t find_main_module(const struct pprof *pprof)
{
    const struct nsp_catalog *catalog = pprof->trace->whole->catalog;
    const char *command = catalog->command.count ? basename(catalog->command.items[0]) : "";
    size_t best = SIZE_MAX;
    for (size_t i = 0, most = 0; i < catalog->modules.count; i++) {
        const char *path = catalog->modules.items[i].path, *name = basename(path);
        bool is_program = *path == '/' && !strstr(name, ".so");
        size_t merit = 4U * !strcmp(name, command) + 2U * is_program + (pprof->module_ends[i] > 0);
        best = merit > most ? i : best;
        most = NSP_MAX(most, merit);
    }
    return best;
}

/* pprof takes the first for the main binary. */
static void put_mappings(struct pprof *pprof)
{
    size_t first = find_main_module(pprof);
    if (first != SIZE_MAX)
        put_mapping(pprof, first);
    for (size_t i = 0; i < pprof->trace->whole->catalog->modules.count; i++)
        if (i != first && pprof->module_ends[i])
            put_mapping(pprof, i);
}

static void release_pprof(struct pprof *pprof)
{
    NSP_RELEASE(&pprof->fields);
    NSP_RELEASE(&pprof->strings);
    nsp_map_deinit(&pprof->string_numbers);
    nsp_map_deinit(&pprof->functions);
    nsp_map_deinit(&pprof->locations);
    free(pprof->described);
    free(pprof->calls);
    free(pprof->iterations);
    free(pprof->module_ends);
}

static struct nsp_error *write_pprof(const struct nsp_export *export)
{
    struct nsp_trace *trace = export->trace;
    NSP_CLEANUP(release_pprof)
    struct pprof pprof = {
        .trace = trace,
        .gzip = nsp_gzip_begin(export->stream),
        .described = nsp_alloc(nsp_label_count(trace), sizeof *pprof.described),
        .iterations = nsp_alloc(nsp_label_count(trace), sizeof *pprof.iterations),
        .calls = nsp_alloc(nsp_label_count(trace), sizeof *pprof.calls),
        .module_ends = nsp_alloc(trace->whole->catalog->modules.count, sizeof *pprof.module_ends)};
    put_heading(&pprof, export);
    if (trace->summary.of_samples)
        put_stacks(&pprof, export);
    else
        put_paths(&pprof, export);
    put_mappings(&pprof);
    compress_waiting(&pprof);
    nsp_gzip_end(pprof.gzip);
    return NULL;
}

const struct nsp_export_format nsp_export_pprof = {.name = "pprof",
                                                   .extensions = {".pprof", ".pb.gz", ".prof"},
                                                   .needs = NSP_NEED_FUNCTIONS | NSP_NEED_TREE,
                                                   .binary = true,
                                                   .holds_notices = true,
                                                   .write = write_pprof};
