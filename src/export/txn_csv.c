/* RFC 4180 CSV, with a row for each transaction and a column for each segment and datum. It reads
 * the trace twice, since only the first reading tells which segments there are. */
#include "export/export.h"
#include "export/labels.h"
#include "query/transactions/txn_notices.h"
#include "text/text.h"

static const char header[] = "name,route,pid,tid,end_tid,start_ns,end_ns,duration_ns,error_ns,"
                             "suspended_ns,off_cpu_ns,preemptions,migrations,"
                             "allocations,allocated_bytes,frees";

enum {
    MOST_SEGMENTS = 256, /* Further ones share the column `(other)`. */
    MOST_DATA = 64,
};

struct kind_cells {
    struct nsp_snippet name;
    struct nsp_map routes; /* From a key to its number, as `txn` lists them. */
};

struct csv {
    const struct nsp_export *export;
    struct NSP_VECTOR(struct kind_cells) kinds;
    struct nsp_map columns; /* From a segment's key to its place in `cells`, plus 1. */
    struct NSP_VECTOR(struct cell) cells;
    struct nsp_strings titles; /* Of the cells. */
    struct nsp_counter_set counters;
    struct NSP_VECTOR(struct nsp_counts) counts; /* For each cell, if there are counters. */
    struct nsp_output output;
    bool knows_heap;
};

struct cell {
    uint64_t ns;
    bool passed;
};

static const struct nsp_txn_segment other = {.from = NSP_TXN_NONE, .to = NSP_TXN_NONE};

static void write_text(struct csv *csv, const char *text)
{
    NSP_AUTO_FREE char *cell = nsp_export_csv_text(text);
    nsp_output_text(&csv->output, ",");
    nsp_output_text(&csv->output, cell);
}

static inline void write_figure(struct csv *csv, bool known, uint64_t value)
{
    char *at = nsp_output_reserve(&csv->output, 1 + NSP_MOST_DIGITS);
    *at++ = ',';
    nsp_output_commit(&csv->output, known ? nsp_write_integer(at, value) : at);
}

static void write_value(struct csv *csv, const char *text)
{
    const char *digits = text ? text + (*text == '-') : "";
    bool is_number = *digits >= '0' && *digits <= '9' && !digits[strspn(digits, "0123456789.e+-")];
    if (text && !is_number) {
        write_text(csv, text);
        return;
    }
    nsp_output_text(&csv->output, ",");
    nsp_output_text(&csv->output, text ? text : "");
}

static void add_column(struct csv *csv, const struct nsp_txn_reader *reader,
                       struct nsp_txn_segment segment)
{
    if (!nsp_map_get(&csv->columns, nsp_txn_segment_key(&segment)) &&
        csv->cells.count >= MOST_SEGMENTS)
        segment = other;
    if (nsp_map_get(&csv->columns, nsp_txn_segment_key(&segment)))
        return;
    NSP_PUSH(&csv->cells, {0});
    nsp_map_put(&csv->columns, nsp_txn_segment_key(&segment), csv->cells.count);
    char *title = nsp_strdup(nsp_txn_point_name(reader, segment.from));
    if (segment.to != NSP_TXN_NONE)
        nsp_text_append(&title, " > ", "%s", nsp_txn_point_name(reader, segment.to));
    write_text(csv, title);
    NSP_PUSH(&csv->titles, title);
}

static void add_counter_columns(struct csv *csv)
{
    const struct nsp_counter_set *counters = &csv->counters;
    for (size_t i = 0; i < counters->count; i++)
        write_text(csv, counters->items[i].name);
    for (size_t cell = 0; counters->count && cell < csv->cells.count; cell++) {
        NSP_PUSH(&csv->counts, {0});
        for (size_t i = 0; i < counters->count; i++) {
            NSP_AUTO_FREE char *title =
                nsp_format("%s: %s", csv->titles.items[cell], counters->items[i].name);
            write_text(csv, title);
        }
    }
}

static void write_header(struct csv *csv, const struct nsp_txn_stats *stats)
{
    const struct nsp_txn_reader *reader = &stats->reader;
    NSP_RESERVE(&csv->kinds, reader->sites.kinds.count);
    NSP_EACH (name, &reader->sites.kinds) {
        NSP_PUSH(&csv->kinds, {0});
        nsp_snippet_set(&NSP_LAST(&csv->kinds).name, nsp_export_csv_text(*name));
    }
    csv->knows_heap = reader->sites.knows_heap;
    nsp_output_text(&csv->output, header);
    NSP_EACH (kind, &stats->kinds) {
        NSP_EACH (segment, &kind->whole.all.segments)
            add_column(csv, reader,
                       (struct nsp_txn_segment){.from = segment->from, .to = segment->to});
        struct nsp_map *routes = &csv->kinds.items[kind->counts - reader->counts].routes;
        NSP_EACH (route, &kind->whole.routes)
            nsp_map_put(routes, route->key, routes->count + 1);
    }
    NSP_EACH (name, &csv->export->query->noted)
        write_text(csv, *name);
    csv->counters = reader->counters;
    add_counter_columns(csv);
    nsp_output_text(&csv->output, "\r\n");
}

static void write_segments(struct csv *csv, const struct nsp_txn_record *record)
{
    NSP_EACH (leg, &record->legs) {
        size_t place = nsp_map_get(&csv->columns, nsp_txn_segment_key(&leg->segment));
        place = place ? place : nsp_map_get(&csv->columns, nsp_txn_segment_key(&other));
        if (!place)
            continue;
        csv->cells.items[place - 1].ns += nsp_txn_ns(&leg->segment.times, csv->export->times);
        csv->cells.items[place - 1].passed = true;
        if (record->counting)
            nsp_counts_add(&csv->counters, &csv->counts.items[place - 1],
                           &record->counting->legs.items[leg - record->legs.items]);
    }
    NSP_EACH (cell, &csv->cells)
        write_figure(csv, cell->passed, cell->ns);
}

static void write_counts(struct csv *csv, bool passed, const struct nsp_counts *counts)
{
    for (size_t i = 0; i < csv->counters.count; i++) {
        uint32_t number = csv->counters.items[i].number;
        write_figure(csv, passed && !counts->losses[number], counts->amounts[number]);
    }
}

static void write_counters(struct csv *csv, const struct nsp_txn_counting *counting)
{
    write_counts(csv, true, &counting->total);
    for (size_t i = 0; i < csv->counts.count; i++) {
        write_counts(csv, csv->cells.items[i].passed, &csv->counts.items[i]);
        nsp_counts_clear(&csv->counters, &csv->counts.items[i]);
    }
}

static bool write_row(void *context, const struct nsp_txn_record *record)
{
    struct csv *csv = context;
    const struct nsp_export *export = csv->export;
    const struct nsp_summary *whole = export->trace->whole;
    const struct nsp_txn *txn = record->txn;
    const struct kind_cells *kind = &csv->kinds.items[txn->kind];
    uint64_t route = nsp_map_get(&kind->routes, record->route);
    nsp_output_snippet(&csv->output, &kind->name);
    write_figure(csv, route, route);
    write_figure(csv, true, whole->threads.items[txn->first_thread].pid);
    write_figure(csv, true, whole->threads.items[txn->first_thread].tid);
    write_figure(csv, true, whole->threads.items[txn->thread].tid);
    write_figure(csv, true, txn->start_ns);
    write_figure(csv, true, txn->point_ns);
    write_figure(csv, true, nsp_txn_ns(&txn->total, export->times));
    write_figure(csv, export->times != NSP_TIMES_RAW, txn->total.error_ns);
    write_figure(csv, true, txn->total.suspended_ns);
    write_figure(csv, whole->catalog->scheduling, txn->total.off_cpu_ns);
    write_figure(csv, whole->catalog->scheduling, txn->total.preemptions);
    write_figure(csv, whole->catalog->scheduling, txn->total.migrations);
    write_figure(csv, csv->knows_heap, txn->total.heap.allocations);
    write_figure(csv, csv->knows_heap, txn->total.heap.bytes);
    write_figure(csv, csv->knows_heap, txn->total.heap.frees);
    write_segments(csv, record);
    NSP_EACH (value, &record->values)
        write_value(csv, *value);
    if (record->counting)
        write_counters(csv, record->counting);
    NSP_EACH (cell, &csv->cells)
        *cell = (struct cell){0};
    nsp_output_text(&csv->output, "\r\n");
    return !ferror_unlocked(export->stream);
}

static void release_csv(struct csv *csv)
{
    NSP_EACH (kind, &csv->kinds) {
        free(kind->name.text);
        nsp_map_deinit(&kind->routes);
    }
    NSP_RELEASE(&csv->kinds);
    NSP_RELEASE(&csv->cells);
    NSP_RELEASE(&csv->counts);
    nsp_strings_release(&csv->titles);
    nsp_map_deinit(&csv->columns);
}

static struct nsp_error *write_transactions(const struct nsp_export *export)
{
    struct nsp_notice_style style = {.raw = export->times == NSP_TIMES_RAW};
    const struct nsp_strings *misses = &export->trace->focus.warnings;
    size_t told = misses->count;
    NSP_CLEANUP(nsp_txn_stats_deinit) struct nsp_txn_stats stats = {0};
    NSP_TRY(nsp_txn_stats_init(&stats, export->trace, export->query, export->times, 0));
    for (; told < misses->count; told++)
        export->warn(export->context, misses->items[told]);
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_txn_notices(&stats, style);
    export->query->noted = nsp_txn_data_names(export->trace, &stats.reader.sites, MOST_DATA);
    NSP_CLEANUP(nsp_txn_reader_deinit) struct nsp_txn_reader reader = {0};
    NSP_TRY(nsp_txn_reader_init(&reader, export->trace, export->query, export->times));
    NSP_CLEANUP(release_csv) struct csv csv = {.export = export, .output.stream = export->stream};
    write_header(&csv, &stats);
    NSP_TRY(nsp_txn_read(&reader, NSP_BY_TIME, write_row, &csv));
    nsp_output_flush(&csv.output);
    NSP_EACH (notice, &notices)
        if (!ferror_unlocked(export->stream) && !notice->warning)
            export->remark(export->context, notice->message);
    return NULL;
}

const struct nsp_export_format nsp_export_transactions = {
    .name = "csv", .needs = NSP_NEED_TIMELINE, .holds_notices = true, .write = write_transactions};
