/* LLDB's trace bundle: trace.json, and the files that it names. */
#include <ctype.h>

#include "import/json_fields.h"
#include "import/pt_source.h"

#define MOST_ID (NSP_PERF_NONE - 1)
#define KERNEL_ADDRESS UINT64_C(0xffffffff81000000)
#define KERNEL_PID 1 /* As LLDB shows it. */
#define LARGEST_MODULE (UINT64_C(1) << 30)

struct bundle {
    struct nsp_pt_source *source;
    const char *path; /* Of trace.json. */
    bool per_cpu;
    struct nsp_map seen; /* The processes, threads and CPUs so far. */
};

enum id_kind {
    PROCESS,
    THREAD,
    CPU
};

static uint32_t read_id(struct bundle *bundle, struct nsp_json_field field, enum id_kind kind)
{
    uint64_t id = nsp_field_number(field, MOST_ID), key = id << 2 | kind;
    if (nsp_map_get(&bundle->seen, key))
        nsp_field_reject(field, "repeats %u", (unsigned)id);
    nsp_map_put(&bundle->seen, key, 1);
    return (uint32_t)id;
}

/* The caller frees it. */
static char *read_path(const struct bundle *bundle, struct nsp_json_field field)
{
    const char *name = nsp_field_text(field), *slash = strrchr(bundle->path, '/');
    int folder_length = slash && *name != '/' ? (int)(slash + 1 - bundle->path) : 0;
    return nsp_format("%.*s%s", folder_length, bundle->path, name);
}

static struct nsp_reader read_file(const struct bundle *bundle, struct nsp_json_field field)
{
    NSP_AUTO_FREE char *path = read_path(bundle, field);
    struct nsp_reader contents = {0};
    struct nsp_error *err =
        field.document->fault ? NULL : nsp_inputs_map(&bundle->source->inputs, path, &contents);
    if (err)
        nsp_field_reject(field, "cannot be read: %s", err->message);
    nsp_error_destroy(err);
    return contents;
}

static void read_packets(const struct bundle *bundle, struct nsp_json_field field,
                         struct nsp_pt_stream *stream)
{
    struct nsp_reader packets = read_file(bundle, field);
    NSP_PUSH(&stream->parts, {packets.data, packets.size, NULL});
}

/* The caller frees it. */
static char *read_build_id(struct nsp_json_field field)
{
    char *id = nsp_strdup(field.value ? nsp_field_text(field) : ""), *end = id;
    for (const char *at = id; *at; at++) {
        if (isxdigit((uint8_t)*at))
            *end++ = (char)tolower((uint8_t)*at);
        else if (*at != '-')
            nsp_field_reject(field, "is not a build id in hex");
    }
    *end = '\0';
    return id;
}

static void add_mapping(struct nsp_machine *machine, uint32_t pid,
                        struct nsp_foreign_mapping mapping)
{
    nsp_machine_add(machine,
                    (struct nsp_change){.kind = NSP_CHANGE_MAP, .pid = pid, .mapping = mapping});
}

/* Where a module starts. Only its file can tell where it ends. */
struct base {
    uint64_t address;
    struct nsp_binary *binary;
};

static void load_module(struct nsp_machine *machine, uint32_t pid, struct base base, uint64_t limit)
{
    const struct nsp_elf *elf = nsp_binaries_open(&machine->binaries, base.binary);
    if (!elf) {
        uint64_t end = base.address + NSP_MIN(limit - base.address, LARGEST_MODULE);
        add_mapping(machine, pid,
                    (struct nsp_foreign_mapping){base.address, end, 0, base.binary, true, 0});
        return;
    }
    NSP_EACH (segment, &elf->segments) {
        uint64_t start = base.address + segment->address - elf->extent.start;
        if (segment->executable)
            add_mapping(machine, pid,
                        (struct nsp_foreign_mapping){start, start + segment->file_size,
                                                     segment->offset, base.binary, false, 0});
    }
}

static int by_address(const void *left, const void *right)
{
    const struct base *a = left, *b = right;
    return NSP_COMPARE(a->address, b->address);
}

static void read_modules(const struct bundle *bundle, struct nsp_json_field modules, uint32_t pid)
{
    struct nsp_machine *machine = &bundle->source->machine;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct base) bases = {0};
    for (size_t i = 0; i < nsp_field_count(modules); i++) {
        struct nsp_json_field module = nsp_field_item(modules, i);
        struct nsp_json_field system_path = nsp_field_member(module, "systemPath");
        struct nsp_json_field file = nsp_field_member(module, "file");
        const char *path = nsp_field_text(system_path);
        NSP_AUTO_FREE char *copy = file.value                     ? read_path(bundle, file)
                                   : *path != '/' && *path != '[' ? read_path(bundle, system_path)
                                                                  : NULL;
        NSP_AUTO_FREE char *build_id = read_build_id(nsp_field_member(module, "uuid"));
        NSP_PUSH(&bases, {nsp_field_number(nsp_field_member(module, "loadAddress"), UINT64_MAX),
                          nsp_binaries_add(&machine->binaries, path, copy, build_id)});
    }
    NSP_SORT(&bases, by_address);
    for (size_t i = 0; i < bases.count && !modules.document->fault; i++)
        load_module(machine, pid, bases.items[i],
                    i + 1 < bases.count ? bases.items[i + 1].address : UINT64_MAX);
}

static void read_process(struct bundle *bundle, struct nsp_json_field process)
{
    struct nsp_pt_source *source = bundle->source;
    uint32_t pid = read_id(bundle, nsp_field_member(process, "pid"), PROCESS);
    nsp_machine_space(&source->machine, pid, true);
    struct nsp_json_field triple = nsp_field_member(process, "triple");
    const char *machine = triple.value ? nsp_field_text(triple) : "";
    if (*machine && !nsp_starts_with(machine, "x86_64") && !nsp_starts_with(machine, "amd64"))
        nsp_field_reject(triple, "is '%s', and only x86_64 can be decoded", machine);
    read_modules(bundle, nsp_field_member(process, "modules"), pid);

    struct nsp_json_field threads = nsp_field_member(process, "threads");
    for (size_t i = 0; i < nsp_field_count(threads); i++) {
        struct nsp_json_field thread = nsp_field_item(threads, i);
        struct nsp_json_field packets = nsp_field_member(thread, "iptTrace");
        struct nsp_pt_stream stream = {.pid = pid, .cpu = NSP_PERF_NONE};
        stream.tid = read_id(bundle, nsp_field_member(thread, "tid"), THREAD);
        if (packets.value && !bundle->per_cpu)
            read_packets(bundle, packets, &stream);
        NSP_PUSH(&source->streams, stream);
    }
}

static void read_kernel(const struct bundle *bundle, struct nsp_json_field kernel)
{
    struct nsp_machine *machine = &bundle->source->machine;
    struct nsp_json_field file = nsp_field_member(kernel, "file");
    struct nsp_json_field address = nsp_field_member(kernel, "loadAddress");
    NSP_AUTO_FREE char *path = read_path(bundle, file);
    struct base base = {address.value ? nsp_field_number(address, UINT64_MAX) : KERNEL_ADDRESS,
                        nsp_binaries_add(&machine->binaries, nsp_field_text(file), path, "")};
    load_module(machine, KERNEL_PID, base, UINT64_MAX);
}

static void read_switches(const struct bundle *bundle, struct nsp_json_field field,
                          struct nsp_pt_stream *stream)
{
    struct nsp_reader records = read_file(bundle, field);
    for (struct nsp_perf_record record; nsp_perf_read_record(&records, &record);) {
        if (record.type != PERF_RECORD_SWITCH_CPU_WIDE)
            continue;
        struct nsp_pt_switch change = {.out = record.misc & PERF_RECORD_MISC_SWITCH_OUT};
        nsp_read_bytes(&record.body, 8); /* The other thread. */
        change.pid = (uint32_t)nsp_read_fixed(&record.body, 4);
        change.tid = (uint32_t)nsp_read_fixed(&record.body, 4);
        change.ns = nsp_read_fixed(&record.body, 8);
        records.failed = record.body.failed;
        if (!records.failed)
            NSP_PUSH(&stream->switches, change);
    }
    if (records.failed)
        NSP_PUSH(
            &bundle->source->warnings,
            nsp_format("the context switches of CPU %u are damaged or cut off near offset %zu; "
                       "what ran there later may be left out, or given to the wrong thread",
                       stream->cpu, records.offset));
}

static void read_cpu(struct bundle *bundle, struct nsp_json_field cpu, bool of_kernel)
{
    struct nsp_pt_stream stream = {.pid = NSP_PERF_NONE, .tid = NSP_PERF_NONE};
    stream.cpu = read_id(bundle, nsp_field_member(cpu, "id"), CPU);
    read_packets(bundle, nsp_field_member(cpu, "iptTrace"), &stream);
    if (of_kernel) {
        stream.pid = KERNEL_PID;
        stream.tid = stream.cpu;
        nsp_machine_add(&bundle->source->machine, (struct nsp_change){.kind = NSP_CHANGE_NAME,
                                                                      .pid = stream.pid,
                                                                      .tid = stream.tid,
                                                                      .name = "kernel"});
    } else {
        read_switches(bundle, nsp_field_member(cpu, "contextSwitchTrace"), &stream);
    }
    NSP_PUSH(&bundle->source->streams, stream);
}

static struct pt_cpu read_processor(struct nsp_json_field info)
{
    struct nsp_json_field vendor = nsp_field_member(info, "vendor");
    struct pt_cpu cpu = {strcmp(nsp_field_text(vendor), "GenuineIntel") ? pcv_unknown : pcv_intel,
                         0, 0, 0};
    cpu.family = (uint16_t)nsp_field_number(nsp_field_member(info, "family"), UINT16_MAX);
    cpu.model = (uint8_t)nsp_field_number(nsp_field_member(info, "model"), UINT8_MAX);
    cpu.stepping = (uint8_t)nsp_field_number(nsp_field_member(info, "stepping"), UINT8_MAX);
    return cpu;
}

static struct nsp_tsc_conversion read_conversion(struct nsp_json_field field)
{
    struct nsp_json_field mult = nsp_field_member(field, "timeMult");
    struct nsp_tsc_conversion conversion = {.mult = (uint32_t)nsp_field_number(mult, UINT32_MAX)};
    if (!conversion.mult)
        nsp_field_reject(mult, "is 0");
    conversion.shift =
        (uint32_t)nsp_field_number(nsp_field_member(field, "timeShift"), NSP_MOST_TSC_SHIFT);
    if (!nsp_tsc_rate_is_possible(conversion.mult, conversion.shift))
        nsp_field_reject(mult, "and timeShift give a rate that no TSC has");
    conversion.zero = nsp_field_number(nsp_field_member(field, "timeZero"), UINT64_MAX);
    return conversion;
}

static void read_description(struct bundle *bundle, struct nsp_json_field root)
{
    struct nsp_json_field type = nsp_field_member(root, "type");
    if (strcmp(nsp_field_text(type), "intel-pt") != 0)
        nsp_field_reject(type, "is '%s', not 'intel-pt'", nsp_field_text(type));
    bundle->source->config.cpu = read_processor(nsp_field_member(root, "cpuInfo"));

    struct nsp_json_field cpus = nsp_field_member(root, "cpus");
    struct nsp_json_field kernel = nsp_field_member(root, "kernel");
    struct nsp_json_field processes = nsp_field_member(root, "processes");
    struct nsp_json_field conversion = nsp_field_member(root, "tscPerfZeroConversion");
    bundle->per_cpu = cpus.value;
    if (conversion.value)
        bundle->source->conversion = read_conversion(conversion);
    else if (cpus.value)
        nsp_field_reject(conversion, "is missing, and cpus needs it");

    if (!kernel.value) {
        for (size_t i = 0; i < nsp_field_count(processes); i++)
            read_process(bundle, nsp_field_item(processes, i));
    } else if (!cpus.value) {
        nsp_field_reject(cpus, "is missing, and kernel needs it");
    } else if (processes.value && nsp_field_count(processes)) {
        nsp_field_reject(processes, "must be empty where there is a kernel");
    } else {
        read_kernel(bundle, kernel);
    }
    for (size_t i = 0; cpus.value && i < nsp_field_count(cpus); i++)
        read_cpu(bundle, nsp_field_item(cpus, i), kernel.value);
}

struct nsp_error *nsp_pt_read_bundle(struct nsp_pt_source *source, const char *path,
                                     struct nsp_reader contents)
{
    NSP_CLEANUP(nsp_json_document_deinit) struct nsp_json_document document = {0};
    struct nsp_json_field root;
    NSP_TRY(nsp_json_document_init(&document, contents, &root));
    source->is_bundle = true;
    struct bundle bundle = {.source = source, .path = path};
    read_description(&bundle, root);
    nsp_map_deinit(&bundle.seen);
    struct nsp_error *fault = document.fault;
    document.fault = NULL;
    return fault;
}
