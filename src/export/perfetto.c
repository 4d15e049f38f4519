/* Perfetto's own format: a TrackEvent packet for each end of a slice. Each thread is a packet
 * sequence, with its own interned names, default track and incremental clock. */
#include "export/arguments.h"
#include "export/protobuf.h"
#include "export/slices.h"
#include "text/text.h"

/* Field numbers, from protos/perfetto/trace/ in Perfetto's source. */
enum {
    TRACE_PACKET = 1,

    PACKET_CHROME_EVENTS = 5,
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_DEFAULTS = 59,
    PACKET_TRACK_DESCRIPTOR = 60,
    PACKET_FIRST_ON_SEQUENCE = 87,

    DEFAULTS_TRACK_EVENT = 11,
    DEFAULTS_CLOCK = 58,

    SNAPSHOT_CLOCK = 1,
    CLOCK_ID = 1,
    CLOCK_TIMESTAMP = 2,
    CLOCK_IS_INCREMENTAL = 3,

    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,

    INTERNED_CATEGORY = 1,
    INTERNED_EVENT_NAME = 2,
    INTERNED_ANNOTATION_NAME = 3,
    INTERNED_ID = 1,
    INTERNED_TEXT = 2,

    EVENT_CATEGORY_ID = 3,
    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11, /* In its defaults too. */
    EVENT_FLOW = 47,
    EVENT_LAST_OF_FLOW = 48,

    ANNOTATION_NAME_ID = 1,
    ANNOTATION_BOOL = 2,
    ANNOTATION_UNSIGNED = 3,
    ANNOTATION_SIGNED = 4,
    ANNOTATION_REAL = 5,
    ANNOTATION_STRING = 6,
    ANNOTATION_POINTER = 7,
    ANNOTATION_NAME = 10,
    ANNOTATION_ENTRY = 11,

    CHROME_METADATA = 2,
    METADATA_NAME = 1,
    METADATA_STRING = 2,
};

/* Values. */
enum {
    SLICE_BEGIN = 1,
    SLICE_END = 2,
    STATE_CLEARED = 1,
    TRACE_CLOCK = 6, /* BOOTTIME, the default, which we start at 0. */
    SEQUENCE_CLOCK = 64,
    DURATION_NAME_ID = 1,
};

/* Of a packet with a duration and no other annotation. Its lengths take one byte each. */
enum {
    LONGEST_PLAIN_PACKET = 96
};

struct perfetto {
    struct nsp_trace *trace;
    struct nsp_bytes packets;     /* Being built. */
    struct nsp_map process_names; /* Those that are still to be written. */
    uint32_t *interned;           /* By label: the last sequence that was told its name. */
    uint32_t sequence;            /* Of the thread in hand; its rows are tracks within it. */
    uint64_t time_ns;             /* Of the sequence's last event. */
    struct nsp_output output;
};

static uint64_t track_of_row(const struct perfetto *perfetto, uint32_t row)
{
    return (uint64_t)perfetto->sequence << 32 | row;
}

static size_t begin_packet(struct perfetto *perfetto)
{
    size_t packet = nsp_proto_begin(&perfetto->packets, TRACE_PACKET);
    nsp_proto_integer(&perfetto->packets, PACKET_SEQUENCE, perfetto->sequence);
    return packet;
}

static void end_packet(struct perfetto *perfetto, size_t packet)
{
    nsp_proto_end(&perfetto->packets, packet);
    nsp_output_bytes(&perfetto->output, perfetto->packets.items, perfetto->packets.count);
    perfetto->packets.count = 0;
}

static void put_text(struct nsp_bytes *bytes, unsigned field, const char *text)
{
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(text, true);
    nsp_proto_string(bytes, field, harmless);
}

static void put_interned(struct nsp_bytes *bytes, unsigned table, uint64_t id, const char *text)
{
    size_t entry = nsp_proto_begin(bytes, table);
    nsp_proto_integer(bytes, INTERNED_ID, id);
    nsp_proto_string(bytes, INTERNED_TEXT, text);
    nsp_proto_end(bytes, entry);
}

static void put_clock(struct nsp_bytes *bytes, uint64_t id)
{
    size_t clock = nsp_proto_begin(bytes, SNAPSHOT_CLOCK);
    nsp_proto_integer(bytes, CLOCK_ID, id);
    nsp_proto_integer(bytes, CLOCK_TIMESTAMP, 0);
    nsp_proto_integer(bytes, CLOCK_IS_INCREMENTAL, id == SEQUENCE_CLOCK);
    nsp_proto_end(bytes, clock);
}

static void begin_sequence(struct perfetto *perfetto)
{
    struct nsp_bytes *bytes = &perfetto->packets;
    perfetto->sequence++;
    perfetto->time_ns = 0;
    size_t packet = begin_packet(perfetto);
    nsp_proto_integer(bytes, PACKET_SEQUENCE_FLAGS, STATE_CLEARED);
    nsp_proto_integer(bytes, PACKET_FIRST_ON_SEQUENCE, true);

    size_t defaults = nsp_proto_begin(bytes, PACKET_DEFAULTS);
    nsp_proto_integer(bytes, DEFAULTS_CLOCK, SEQUENCE_CLOCK);
    size_t event = nsp_proto_begin(bytes, DEFAULTS_TRACK_EVENT);
    nsp_proto_integer(bytes, EVENT_TRACK, track_of_row(perfetto, 0));
    nsp_proto_end(bytes, event);
    nsp_proto_end(bytes, defaults);

    size_t interned = nsp_proto_begin(bytes, PACKET_INTERNED_DATA);
    put_interned(bytes, INTERNED_ANNOTATION_NAME, DURATION_NAME_ID, "duration_ns");
    for (unsigned category = NSP_CATEGORY_CALL + 1; category < NSP_CATEGORIES; category++)
        put_interned(bytes, INTERNED_CATEGORY, category, nsp_category_names[category]);
    nsp_proto_end(bytes, interned);

    size_t snapshot = nsp_proto_begin(bytes, PACKET_CLOCK_SNAPSHOT);
    put_clock(bytes, TRACE_CLOCK);
    put_clock(bytes, SEQUENCE_CLOCK);
    nsp_proto_end(bytes, snapshot);
    end_packet(perfetto, packet);
}

static void describe_process(struct perfetto *perfetto, uint32_t pid)
{
    struct nsp_bytes *bytes = &perfetto->packets;
    NSP_AUTO_FREE char *name = nsp_map_get_pointer(&perfetto->process_names, pid);
    if (!name)
        return;
    nsp_map_remove(&perfetto->process_names, pid);
    size_t packet = begin_packet(perfetto);
    size_t track = nsp_proto_begin(bytes, PACKET_TRACK_DESCRIPTOR);
    nsp_proto_integer(bytes, TRACK_UUID, pid); /* Below those of all rows. */
    size_t process = nsp_proto_begin(bytes, TRACK_PROCESS);
    nsp_proto_integer(bytes, PROCESS_PID, pid);
    nsp_proto_string(bytes, PROCESS_NAME, name);
    nsp_proto_end(bytes, process);
    nsp_proto_end(bytes, track);
    end_packet(perfetto, packet);
}

/* Perfetto takes a second track with the same tid for a new thread. */
static void add_row(void *state, const struct nsp_thread_row *thread, uint32_t row)
{
    struct perfetto *perfetto = state;
    struct nsp_bytes *bytes = &perfetto->packets;
    if (!row) {
        begin_sequence(perfetto);
        describe_process(perfetto, thread->pid);
    }
    size_t packet = begin_packet(perfetto);
    size_t track = nsp_proto_begin(bytes, PACKET_TRACK_DESCRIPTOR);
    nsp_proto_integer(bytes, TRACK_UUID, track_of_row(perfetto, row));
    if (row) {
        NSP_AUTO_FREE char *name = nsp_format("from depth %u", row * NSP_LEVELS_PER_ROW);
        nsp_proto_integer(bytes, TRACK_PARENT, track_of_row(perfetto, 0));
        nsp_proto_string(bytes, TRACK_NAME, name);
    } else {
        size_t descriptor = nsp_proto_begin(bytes, TRACK_THREAD);
        nsp_proto_integer(bytes, THREAD_PID, thread->pid);
        nsp_proto_integer(bytes, THREAD_TID, thread->tid);
        put_text(bytes, THREAD_NAME, thread->name);
        nsp_proto_end(bytes, descriptor);
    }
    nsp_proto_end(bytes, track);
    end_packet(perfetto, packet);
}

static void put_value(struct nsp_bytes *bytes, unsigned field, const char *name,
                      const struct nsp_value *value)
{
    static const unsigned integer_fields[NSP_VALUE_STRING + 1] = {
        [NSP_VALUE_SIGNED] = ANNOTATION_SIGNED,
        [NSP_VALUE_UNSIGNED] = ANNOTATION_UNSIGNED,
        [NSP_VALUE_BOOL] = ANNOTATION_BOOL,
        [NSP_VALUE_POINTER] = ANNOTATION_POINTER};
    size_t annotation = nsp_proto_begin(bytes, field);
    nsp_proto_string(bytes, ANNOTATION_NAME, name);
    if (integer_fields[value->kind])
        nsp_proto_integer(bytes, integer_fields[value->kind], value->bits);
    else if (value->kind == NSP_VALUE_REAL)
        nsp_proto_real(bytes, ANNOTATION_REAL, value->real);
    else
        put_text(bytes, ANNOTATION_STRING, value->string ? value->string : value->text);
    nsp_proto_end(bytes, annotation);
}

static void put_values(struct nsp_bytes *bytes, const struct nsp_slice *slice)
{
    for (size_t i = 0; i < slice->fact_count; i++)
        put_value(bytes, EVENT_ANNOTATION, slice->facts[i].name, &slice->facts[i]);
    if (!slice->argument_count)
        return;
    size_t dictionary = nsp_proto_begin(bytes, EVENT_ANNOTATION);
    nsp_proto_string(bytes, ANNOTATION_NAME, "arguments");
    for (size_t i = 0; i < slice->argument_count; i++) {
        NSP_AUTO_FREE char *name = nsp_argument_name(slice->arguments, i);
        put_value(bytes, ANNOTATION_ENTRY, name, &slice->arguments[i]);
    }
    nsp_proto_end(bytes, dictionary);
}

/* The fields of a TrackEvent that take a bounded room. */
static inline uint8_t *write_event_fields(const struct perfetto *perfetto, uint8_t *at,
                                          const struct nsp_slice *slice, unsigned type)
{
    at = nsp_write_field(at, EVENT_TYPE, NSP_WIRE_VARINT, type);
    if (NSP_UNLIKELY(slice->row))
        at = nsp_write_field(at, EVENT_TRACK, NSP_WIRE_VARINT, track_of_row(perfetto, slice->row));
    if (type == SLICE_BEGIN) {
        at = nsp_write_field(at, EVENT_NAME_ID, NSP_WIRE_VARINT, slice->label);
        if (slice->category != NSP_CATEGORY_CALL)
            at = nsp_write_field(at, EVENT_CATEGORY_ID, NSP_WIRE_VARINT, slice->category);
    } else if (slice->has_duration) {
        uint8_t *annotation = nsp_write_field(at, EVENT_ANNOTATION, NSP_WIRE_SIZED, 0);
        at = nsp_write_field(annotation, ANNOTATION_NAME_ID, NSP_WIRE_VARINT, DURATION_NAME_ID);
        at = nsp_write_field(at, ANNOTATION_UNSIGNED, NSP_WIRE_VARINT, slice->duration_ns);
        annotation[-1] = (uint8_t)(at - annotation);
    }
    return at;
}

static void write_edge_with_values(struct perfetto *perfetto, const struct nsp_slice *slice,
                                   unsigned type, uint64_t passed_ns)
{
    struct nsp_bytes *bytes = &perfetto->packets;
    uint8_t fields[LONGEST_PLAIN_PACKET];
    size_t packet = begin_packet(perfetto);
    nsp_proto_integer(bytes, PACKET_TIMESTAMP, passed_ns);
    size_t event = nsp_proto_begin(bytes, PACKET_TRACK_EVENT);
    nsp_put_bytes(bytes, fields,
                  (size_t)(write_event_fields(perfetto, fields, slice, type) - fields));
    put_values(bytes, slice);
    if (type == SLICE_BEGIN && slice->arrow.id) {
        nsp_put_uleb(bytes, (slice->arrow.is_head ? EVENT_LAST_OF_FLOW : EVENT_FLOW) << 3 |
                                NSP_WIRE_FIXED64);
        nsp_put_fixed(bytes, slice->arrow.id, sizeof slice->arrow.id);
    }
    nsp_proto_end(bytes, event);
    end_packet(perfetto, packet);
}

__attribute__((always_inline)) static inline void
write_edge(struct perfetto *perfetto, const struct nsp_slice *slice, unsigned type)
{
    uint64_t time_ns = type == SLICE_BEGIN ? slice->start_ns : slice->end_ns;
    uint64_t passed_ns = time_ns - perfetto->time_ns;
    perfetto->time_ns = time_ns;
    if (NSP_UNLIKELY(slice->fact_count || slice->argument_count)) {
        write_edge_with_values(perfetto, slice, type, passed_ns);
        return;
    }
    uint8_t *at = (uint8_t *)nsp_output_reserve(&perfetto->output, LONGEST_PLAIN_PACKET);
    uint8_t *packet = nsp_write_field(at, TRACE_PACKET, NSP_WIRE_SIZED, 0);
    at = nsp_write_field(packet, PACKET_SEQUENCE, NSP_WIRE_VARINT, perfetto->sequence);
    at = nsp_write_field(at, PACKET_TIMESTAMP, NSP_WIRE_VARINT, passed_ns);
    uint8_t *event = nsp_write_field(at, PACKET_TRACK_EVENT, NSP_WIRE_SIZED, 0);
    at = write_event_fields(perfetto, event, slice, type);
    event[-1] = (uint8_t)(at - event);
    packet[-1] = (uint8_t)(at - packet);
    nsp_output_commit(&perfetto->output, (char *)at);
}

static void intern_name(struct perfetto *perfetto, uint32_t label)
{
    NSP_AUTO_FREE char *name = nsp_label_name(perfetto->trace, label);
    size_t packet = begin_packet(perfetto);
    size_t interned = nsp_proto_begin(&perfetto->packets, PACKET_INTERNED_DATA);
    put_interned(&perfetto->packets, INTERNED_EVENT_NAME, label, name);
    nsp_proto_end(&perfetto->packets, interned);
    end_packet(perfetto, packet);
    perfetto->interned[label] = perfetto->sequence;
}

static void begin_slice(void *state, const struct nsp_slice *slice)
{
    struct perfetto *perfetto = state;
    if (NSP_UNLIKELY(perfetto->interned[slice->label] != perfetto->sequence))
        intern_name(perfetto, slice->label);
    write_edge(perfetto, slice, SLICE_BEGIN);
}

static void end_slice(void *state, const struct nsp_slice *slice)
{
    write_edge(state, slice, SLICE_END);
}

/* Even one with no length is not an instant: Perfetto nests instants that share a time, so a loop
 * over a counted leaf would pass its limit on depth. */
static void write_slice(void *state, const struct nsp_slice *slice)
{
    begin_slice(state, slice);
    struct nsp_slice end = {.end_ns = slice->end_ns,
                            .row = slice->row,
                            .has_duration = slice->has_duration,
                            .duration_ns = slice->duration_ns};
    write_edge(state, &end, SLICE_END);
}

static void put_metadata(struct nsp_bytes *bytes, const char *name, const char *text)
{
    size_t entry = nsp_proto_begin(bytes, CHROME_METADATA);
    nsp_proto_string(bytes, METADATA_NAME, name);
    nsp_proto_string(bytes, METADATA_STRING, text);
    nsp_proto_end(bytes, entry);
}

/* Chrome's metadata is the kind that old versions too keep under names of our own choosing. */
static void write_metadata(struct perfetto *perfetto, const struct nsp_export *export)
{
    struct nsp_bytes *bytes = &perfetto->packets;
    NSP_AUTO_FREE char *command = nsp_export_command(export);
    NSP_CLEANUP(nsp_notices_deinit) struct nsp_notices notices = nsp_slices_notices(export);
    perfetto->sequence++;
    size_t packet = begin_packet(perfetto);
    size_t bundle = nsp_proto_begin(bytes, PACKET_CHROME_EVENTS);
    put_metadata(bytes, "nanospan-command", command);
    for (size_t i = 0; i < notices.count; i++) {
        const struct nsp_notice *notice = &notices.items[i];
        NSP_AUTO_FREE char *name = nsp_format(
            "nanospan-%s-%zu-%s", notice->warning ? "warning" : "notice", i + 1, notice->kind);
        put_metadata(bytes, name, notice->message);
    }
    nsp_proto_end(bytes, bundle);
    end_packet(perfetto, packet);
}

static void release_perfetto(struct perfetto *perfetto)
{
    NSP_RELEASE(&perfetto->packets);
    nsp_map_free_values(&perfetto->process_names);
    free(perfetto->interned);
}

static struct nsp_error *write_perfetto(const struct nsp_export *export)
{
    static const struct nsp_slice_encoder encoder = {add_row, begin_slice, end_slice, write_slice};
    NSP_CLEANUP(release_perfetto)
    struct perfetto perfetto = {
        .trace = export->trace,
        .process_names = nsp_process_names(export->trace),
        .interned = nsp_alloc(nsp_label_count(export->trace), sizeof *perfetto.interned),
        .output.stream = export->stream};
    NSP_TRY(nsp_slices_encode(export, &encoder, &perfetto, &perfetto.output));
    write_metadata(&perfetto, export);
    nsp_output_flush(&perfetto.output);
    return NULL;
}

const struct nsp_export_format nsp_export_perfetto = {
    .name = "perfetto",
    .extensions = {".pftrace", ".perfetto-trace", ".perfetto"},
    .needs = NSP_NEED_TIMELINE,
    .binary = true,
    .holds_notices = true,
    .write = write_perfetto};
