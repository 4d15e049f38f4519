#include "import/perf_stream.h"

#include <zstd.h>

#include "base/bytes.h"
#include "machine/perf_samples.h"

#define FINISHED_ROUND 68
#define UNPACKED_PIECE (256 << 10)
/* perf ends a round long before this. A file with none is sorted in parts, not all in memory. */
#define MOST_COPIED_BYTES (512U << 20)

struct waiting {
    uint64_t ns, order;
    struct nsp_perf_record record;
    const struct perf_event_attr *event;
    void *copy; /* Of an unpacked sample's body. */
};

struct stream {
    struct nsp_perf_file *file;
    struct nsp_perf_kept *kept;
    nsp_perf_taker *take;
    void *context;

    struct NSP_VECTOR(struct waiting) queue;
    uint64_t count, copied_bytes;
    /* perf reads each CPU's ring once a round, so nothing comes later than the round after its own.
     */
    uint64_t latest_ns, safe_ns;

    ZSTD_DStream *unpacker;
    struct nsp_bytes unpacked; /* A record may go on in the next packed one. */
};

static int by_time(const void *left, const void *right)
{
    const struct waiting *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(a->ns, b->ns) : NSP_COMPARE(a->order, b->order);
}

static void flush(struct stream *stream, uint64_t until_ns)
{
    NSP_SORT(&stream->queue, by_time);
    size_t kept = 0;
    NSP_EACH (waiting, &stream->queue) {
        if (waiting->ns > until_ns) {
            stream->queue.items[kept++] = *waiting;
            continue;
        }
        stream->take(stream->context, waiting->event, &waiting->record);
        stream->copied_bytes -= waiting->copy ? waiting->record.body.size : 0;
        free(waiting->copy);
    }
    stream->queue.count = kept;
}

static void end_round(struct stream *stream)
{
    flush(stream, stream->safe_ns);
    stream->safe_ns = stream->latest_ns;
}

static void add(struct stream *stream, struct nsp_perf_record record, bool is_unpacked)
{
    if (record.type == FINISHED_ROUND)
        end_round(stream);
    if (record.type >= NSP_PERF_ATTR || !stream->file->events.count)
        return;
    struct waiting waiting = {.order = stream->count++};
    if (record.type == PERF_RECORD_SAMPLE) {
        struct nsp_raw_sample sample;
        waiting.event = nsp_perf_file_event_of_sample(stream->file, record.body);
        record.ns = nsp_perf_read_sample(waiting.event, &record, &sample) ? sample.ns : 0;
    }
    if (is_unpacked) {
        void *copy = nsp_duplicate(record.body.data, record.body.size);
        record.body.data = copy;
        if (waiting.event) {
            waiting.copy = copy;
            stream->copied_bytes += record.body.size;
        } else {
            NSP_PUSH(stream->kept, copy);
        }
    }
    waiting.ns = record.ns;
    waiting.record = record;
    stream->latest_ns = NSP_MAX(stream->latest_ns, record.ns);
    NSP_PUSH(&stream->queue, waiting);
    if (stream->copied_bytes > MOST_COPIED_BYTES)
        flush(stream, UINT64_MAX);
}

/* False if one of them can never be whole. */
static bool add_unpacked(struct stream *stream)
{
    struct nsp_bytes *bytes = &stream->unpacked;
    struct nsp_reader records = nsp_reader_over(bytes->items, bytes->count);
    size_t used = 0;
    for (struct nsp_perf_record record; nsp_perf_read_record(&records, &record);) {
        nsp_perf_file_read_trailer(stream->file, &record);
        add(stream, record, true);
        used = records.offset;
    }
    NSP_ERASE(bytes, 0, used);
    return bytes->count <= UINT16_MAX;
}

static bool unpack(struct stream *stream, struct nsp_perf_record record)
{
    size_t size = record.type == NSP_PERF_COMPRESSED2 ? nsp_read_fixed(&record.body, 8)
                                                      : nsp_reader_left(&record.body);
    ZSTD_inBuffer in = {nsp_read_bytes(&record.body, size), size, 0};
    if (!stream->unpacker && !(stream->unpacker = ZSTD_createDStream()))
        nsp_out_of_memory();
    for (bool is_full = true; in.src && (is_full || in.pos < in.size);) {
        NSP_RESERVE(&stream->unpacked, UNPACKED_PIECE);
        ZSTD_outBuffer out = {stream->unpacked.items + stream->unpacked.count, UNPACKED_PIECE, 0};
        if (ZSTD_isError(ZSTD_decompressStream(stream->unpacker, &out, &in)))
            return false;
        is_full = out.pos == out.size;
        stream->unpacked.count += out.pos;
        if (!add_unpacked(stream))
            return false;
    }
    return in.src;
}

void nsp_perf_stream(struct nsp_perf_file *file, struct nsp_perf_kept *kept,
                     struct nsp_progress *progress, nsp_perf_taker *take, void *context)
{
    struct stream stream = {file, kept, take, .context = context};
    size_t offset = file->records.offset;
    nsp_progress_begin(progress, nsp_reader_left(&file->records));
    for (struct nsp_perf_record record; nsp_perf_file_next(file, &record);) {
        if (record.type != NSP_PERF_COMPRESSED && record.type != NSP_PERF_COMPRESSED2) {
            add(&stream, record, false);
        } else if (!unpack(&stream, record)) {
            file->damage = "its compressed data is damaged";
            file->damage_offset = offset;
            break;
        }
        nsp_progress_add(progress, file->records.offset - offset);
        offset = file->records.offset;
    }
    flush(&stream, UINT64_MAX);
    NSP_RELEASE(&stream.queue);
    NSP_RELEASE(&stream.unpacked);
    ZSTD_freeDStream(stream.unpacker);
}
