/* The format is in Linux's tools/perf/Documentation/perf.data-file-format.txt. */
#include "machine/perf_file.h"

#include <stdio.h>

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"
#define PIPE_HEADER_SIZE 16
#define SECTION_SIZE 16
#define BUILD_ID_HAS_SIZE (1 << 15)
#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_OS_RELEASE = 4,
    FEATURE_CPUID = 9,
    FEATURE_COMMAND = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_BITS = 256,
};

bool nsp_is_perf_file(struct nsp_reader contents)
{
    const uint8_t *magic = nsp_read_bytes(&contents, 8);
    return magic && (!memcmp(magic, MAGIC, 8) || !memcmp(magic, BIG_ENDIAN_MAGIC, 8));
}

/* The next `size` bytes, or as many as there are. */
static struct nsp_reader read_at_most(struct nsp_reader *reader, uint64_t size)
{
    size_t count = NSP_MIN(size, nsp_reader_left(reader));
    return nsp_reader_over(nsp_read_bytes(reader, count), count);
}

/* Reads an offset and a size. Empty unless those bytes are all in the file. */
static struct nsp_reader read_section(struct nsp_reader *reader, struct nsp_reader contents)
{
    nsp_read_bytes(&contents, nsp_read_fixed(reader, 8));
    uint64_t size = nsp_read_fixed(reader, 8);
    const uint8_t *data = nsp_read_bytes(&contents, size);
    return nsp_reader_over(data, data ? size : 0);
}

bool nsp_perf_read_record(struct nsp_reader *records, struct nsp_perf_record *record)
{
    if (!nsp_reader_left(records))
        return false;
    *record =
        (struct nsp_perf_record){.pid = NSP_PERF_NONE, .tid = NSP_PERF_NONE, .cpu = NSP_PERF_NONE};
    record->type = (uint32_t)nsp_read_fixed(records, 4);
    record->misc = (uint16_t)nsp_read_fixed(records, 2);
    /* One that is too small wraps, and fails. */
    size_t size = nsp_read_fixed(records, 2) - sizeof(struct perf_event_header);
    record->body = nsp_reader_over(nsp_read_bytes(records, size), size);
    return !records->failed;
}

static void add_event(struct nsp_perf_file *file, struct nsp_reader attr, struct nsp_reader ids)
{
    struct perf_event_attr event = {0};
    if (attr.size)
        memcpy(&event, attr.data, NSP_MIN(attr.size, sizeof event));
    NSP_PUSH(&file->events, event);
    while (nsp_reader_left(&ids) >= 8)
        nsp_map_put(&file->event_of_id, nsp_read_fixed(&ids, 8), file->events.count);
}

struct nsp_perf_build_id nsp_perf_build_id_of(const uint8_t *bytes, size_t size)
{
    struct nsp_perf_build_id id = {""};
    for (size_t i = 0; i < NSP_MIN(size, sizeof id.hex / 2); i++)
        snprintf(id.hex + 2 * i, 3, "%02x", bytes[i]);
    return id;
}

static void add_build_id(struct nsp_perf_file *file, struct nsp_perf_record record)
{
    nsp_read_bytes(&record.body, 4); /* The process. */
    const uint8_t *bytes = nsp_read_bytes(&record.body, 24);
    const char *path = nsp_read_string(&record.body);
    if (record.body.failed)
        return;
    NSP_PUSH(&file->build_ids,
             nsp_perf_build_id_of(bytes, record.misc & BUILD_ID_HAS_SIZE ? bytes[20] : 20));
    nsp_map_put(&file->build_id_of_path, nsp_map_key_of(path), file->build_ids.count);
}

const char *nsp_perf_file_build_id(const struct nsp_perf_file *file, const char *path)
{
    uint64_t number = nsp_map_get(&file->build_id_of_path, nsp_map_key_of(path));
    return number ? file->build_ids.items[number - 1].hex : "";
}

static const char *read_text(struct nsp_reader *reader)
{
    struct nsp_reader text = read_at_most(reader, nsp_read_fixed(reader, 4));
    return nsp_read_string(&text);
}

static void read_event_names(struct nsp_perf_file *file, struct nsp_reader data)
{
    uint64_t left = nsp_read_fixed(&data, 4), attr_size = nsp_read_fixed(&data, 4);
    for (; left && nsp_read_bytes(&data, attr_size); left--) {
        uint64_t id_count = nsp_read_fixed(&data, 4);
        const char *name = read_text(&data);
        if (nsp_read_bytes(&data, 8 * id_count))
            NSP_PUSH(&file->event_names, name);
    }
}

static void read_feature(struct nsp_perf_file *file, uint64_t feature, struct nsp_reader data)
{
    if (feature == FEATURE_BUILD_ID) {
        for (struct nsp_perf_record record; nsp_perf_read_record(&data, &record);)
            add_build_id(file, record);
    } else if (feature == FEATURE_OS_RELEASE) {
        file->kernel_release = read_text(&data);
    } else if (feature == FEATURE_CPUID) {
        file->cpuid = read_text(&data);
    } else if (feature == FEATURE_EVENT_NAMES) {
        read_event_names(file, data);
    } else if (feature == FEATURE_COMMAND) {
        for (uint64_t left = nsp_read_fixed(&data, 4); left && nsp_reader_left(&data); left--)
            NSP_PUSH(&file->command, read_text(&data));
    }
}

static struct nsp_error *read_events(struct nsp_perf_file *file, struct nsp_reader *header,
                                     struct nsp_reader contents)
{
    uint64_t entry_size = nsp_read_fixed(header, 8);
    struct nsp_reader entries = read_section(header, contents);
    if (entry_size < PERF_ATTR_SIZE_VER0 + SECTION_SIZE || entries.size < entry_size)
        return nsp_error_create("its list of events is damaged or cut off");
    size_t room_for_ids = contents.size; /* Or each event could claim the whole file. */
    while (nsp_reader_left(&entries) >= entry_size) {
        struct nsp_reader attr = read_at_most(&entries, entry_size - SECTION_SIZE);
        struct nsp_reader ids = read_section(&entries, contents);
        ids.size = NSP_MIN(ids.size, room_for_ids);
        room_for_ids -= ids.size;
        add_event(file, attr, ids);
    }
    return NULL;
}

struct nsp_error *nsp_perf_file_init(struct nsp_perf_file *file, struct nsp_reader contents)
{
    file->cpuid = file->kernel_release = "";
    struct nsp_reader header = contents;
    const uint8_t *magic = nsp_read_bytes(&header, 8);
    if (!magic || memcmp(magic, MAGIC, 8) != 0)
        return nsp_error_create("it was not recorded on an x86-64 machine");
    if (nsp_read_fixed(&header, 8) == PIPE_HEADER_SIZE) {
        file->records = header;
        return NULL;
    }
    NSP_TRY(read_events(file, &header, contents));
    uint64_t offset = nsp_read_fixed(&header, 8), size = nsp_read_fixed(&header, 8);
    nsp_read_bytes(&header, SECTION_SIZE); /* Event types, which perf no longer writes. */
    const uint8_t *features = nsp_read_bytes(&header, FEATURE_BITS / 8);
    file->records = contents;
    if (!features || !nsp_read_bytes(&file->records, offset))
        return nsp_error_create("its header is damaged or cut off");

    struct nsp_reader sections = file->records;
    if (!size || !nsp_read_bytes(&sections, size)) {
        file->damage = size ? "it is cut off" : "perf did not finish it";
        file->damage_offset = contents.size;
        return NULL;
    }
    file->records.size = sections.offset;
    for (unsigned bit = 0; bit < FEATURE_BITS; bit++)
        if (features[bit / 8] >> bit % 8 & 1)
            read_feature(file, bit, read_section(&sections, contents));
    return NULL;
}

void nsp_perf_file_deinit(struct nsp_perf_file *file)
{
    NSP_RELEASE(&file->events);
    NSP_RELEASE(&file->command);
    NSP_RELEASE(&file->event_names);
    NSP_RELEASE(&file->build_ids);
    nsp_map_deinit(&file->event_of_id);
    nsp_map_deinit(&file->build_id_of_path);
}

static const struct perf_event_attr *event_with_id(const struct nsp_perf_file *file, uint64_t id)
{
    uint64_t number = nsp_map_get(&file->event_of_id, id);
    return &file->events.items[number ? number - 1 : 0];
}

/* Where events differ in their trailers, each trailer ends with the event's id. */
static const struct perf_event_attr *event_of(const struct nsp_perf_file *file,
                                              struct nsp_reader body)
{
    const struct perf_event_attr *first = file->events.items;
    if (!(first->sample_type & PERF_SAMPLE_IDENTIFIER) || body.size < 8)
        return first;
    body.offset = body.size - 8;
    return event_with_id(file, nsp_read_fixed(&body, 8));
}

const struct perf_event_attr *nsp_perf_file_event_of_sample(const struct nsp_perf_file *file,
                                                            struct nsp_reader body)
{
    const uint64_t before_id =
        PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    const struct perf_event_attr *first = file->events.items;
    if (!(first->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return first;
    if (!(first->sample_type & PERF_SAMPLE_IDENTIFIER))
        nsp_read_bytes(&body, 8 * (size_t)__builtin_popcountll(first->sample_type & before_id));
    return event_with_id(file, nsp_read_fixed(&body, 8));
}

void nsp_perf_file_read_trailer(const struct nsp_perf_file *file, struct nsp_perf_record *record)
{
    if (record->type >= NSP_PERF_ATTR || record->type == PERF_RECORD_SAMPLE || !file->events.count)
        return;
    const struct perf_event_attr *event = event_of(file, record->body);
    uint64_t fields = event->sample_id_all ? event->sample_type & TRAILER_FIELDS : 0;
    size_t size = 8 * (size_t)__builtin_popcountll(fields);
    if (size > record->body.size)
        return;
    record->body.size -= size;
    struct nsp_reader trailer = nsp_reader_over(record->body.data + record->body.size, size);
    if (fields & PERF_SAMPLE_TID) {
        record->pid = (uint32_t)nsp_read_fixed(&trailer, 4);
        record->tid = (uint32_t)nsp_read_fixed(&trailer, 4);
    }
    if (fields & PERF_SAMPLE_TIME)
        record->ns = nsp_read_fixed(&trailer, 8);
    if (fields & PERF_SAMPLE_ID)
        nsp_read_bytes(&trailer, 8);
    if (fields & PERF_SAMPLE_STREAM_ID)
        nsp_read_bytes(&trailer, 8);
    if (fields & PERF_SAMPLE_CPU)
        record->cpu = (uint32_t)nsp_read_fixed(&trailer, 4);
}

/* Takes in the parts of the header that come as records, and reads what lies outside a record. */
static void complete(struct nsp_perf_file *file, struct nsp_perf_record *record)
{
    struct nsp_reader body = record->body;
    if (record->type == NSP_PERF_ATTR && !file->has_whole_header) {
        uint64_t size = nsp_read_fixed(&body, 8) >> 32;
        body.offset = 0;
        struct nsp_reader attr = read_at_most(&body, size);
        add_event(file, attr, body);
    } else if (record->type == NSP_PERF_FEATURE && !file->has_whole_header) {
        uint64_t feature = nsp_read_fixed(&body, 8);
        read_feature(file, feature, body);
    } else if (record->type == NSP_PERF_BUILD_ID) {
        add_build_id(file, *record);
    } else if (record->type == NSP_PERF_AUXTRACE || record->type == NSP_PERF_TRACING_DATA) {
        uint64_t size = nsp_read_fixed(&body, record->type == NSP_PERF_AUXTRACE ? 8 : 4);
        record->payload = read_at_most(&file->records, size);
        file->records.failed = record->payload.size < size;
    } else {
        nsp_perf_file_read_trailer(file, record);
    }
}

bool nsp_perf_file_next(struct nsp_perf_file *file, struct nsp_perf_record *record)
{
    size_t offset = file->records.offset;
    if (nsp_perf_read_record(&file->records, record)) {
        complete(file, record);
        return true;
    }
    if (file->records.failed && !file->damage) {
        file->damage = "a record is damaged or cut off";
        file->damage_offset = offset;
    }
    return false;
}

char *nsp_perf_file_describe_damage(const struct nsp_perf_file *file)
{
    return nsp_format("the perf.data file ends at offset %zu: %s", file->damage_offset,
                      file->damage);
}
