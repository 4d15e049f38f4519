#include "record/java/source.h"

#include "binary/lookup.h"
#include "process/access.h"
#include "process/installation.h"
#include "process/memory.h"
#include "record/java/agent.h"
#include "record/java/descriptions.h"
#include "record/sampling/sample_event.h"
#include "record/sampling/skid.h"
#include "record/target.h"

#define MOST_TRIES 100

struct jvm {
    uint32_t pid;
    int memory;
    const struct nsp_elf *library;
    uint64_t bias;
    /* Its tables are read once it has generated code. */
    bool is_ready, was_tried; /* The second is for this round. */
    unsigned tries;
    struct nsp_error *failure;
    bool has_rough_lines; /* And no warning of them has been given. */
    uint64_t ended_by_ns; /* 0 while it runs. */
    struct nsp_jvm_frames frames;
    struct nsp_jvm_link_reader link;
    struct nsp_java_describer describer;
};

struct source {
    struct nsp_recording *recording;
    void (*tell)(const char *message);
    struct nsp_machine *machine;
    struct nsp_java_descriptions descriptions;
    struct NSP_VECTOR(struct jvm *) jvms;
};

static struct jvm **find(const struct source *source, uint32_t pid)
{
    NSP_EACH (jvm, &source->jvms)
        if ((*jvm)->pid == pid)
            return jvm;
    return NULL;
}

static void forget(struct source *source, struct jvm **slot)
{
    struct jvm *jvm = *slot;
    if (jvm->failure) {
        NSP_AUTO_FREE char *note =
            nsp_format("a JVM's Java frames have no names, because %s", jvm->failure->message);
        nsp_recording_add_note(source->recording, note);
        if (source->tell)
            source->tell(note);
    }
    nsp_error_destroy(jvm->failure);
    nsp_jvm_link_tell(&jvm->link, 0);
    nsp_jvm_link_reader_deinit(&jvm->link);
    nsp_jvm_frames_deinit(&jvm->frames);
    nsp_java_describer_deinit(&jvm->describer);
    nsp_close_slot(&jvm->memory);
    free(jvm);
    *slot = source->jvms.items[--source->jvms.count];
}

static struct jvm *find_or_add(struct source *source, uint32_t pid)
{
    struct jvm **known = find(source, pid);
    if (known)
        return *known;
    struct jvm *jvm = nsp_alloc(1, sizeof *jvm);
    jvm->pid = pid;
    struct nsp_error *err = nsp_memory_open(nsp_proc_live_thread((pid_t)pid), &jvm->memory);
    if (err)
        jvm->failure = nsp_access_explain((pid_t)pid, err->code);
    nsp_error_destroy(err);
    jvm->link.memory = jvm->memory;
    jvm->describer = (struct nsp_java_describer){
        .shared = &source->descriptions, .frames = &jvm->frames, .link = &jvm->link};
    NSP_PUSH(&source->jvms, jvm);
    return jvm;
}

static void see_mapping(struct source *source, uint32_t pid,
                        const struct nsp_foreign_mapping *mapping)
{
    const char *name = mapping->binary ? basename(mapping->binary->path) : "";
    bool is_library = !strcmp(name, NSP_JVM_LIBRARY);
    if (!is_library && strcmp(name, NSP_ADAPTER_PREFIX NSP_JVM_AGENT ".so") != 0)
        return;
    const struct nsp_elf *elf = nsp_binaries_open(&source->machine->binaries, mapping->binary);
    uint64_t bias = 0;
    const struct nsp_mapping place = {.start = mapping->start, .offset = mapping->offset};
    if (!elf || !nsp_mapping_bias(elf, &place, &bias))
        return;
    struct jvm *jvm = find_or_add(source, pid);
    if (!is_library) {
        jvm->link.address = bias + nsp_elf_find_export(elf, NSP_JVM_LINK_SYMBOL);
    } else if (!jvm->is_ready) {
        jvm->library = elf;
        jvm->bias = bias;
    }
}

static void changed(void *context, const struct nsp_change *change)
{
    struct source *source = context;
    struct jvm **jvm = find(source, change->pid);
    bool is_new_process = change->kind == NSP_CHANGE_FORK && change->pid == change->tid;
    if (change->kind == NSP_CHANGE_MAP)
        see_mapping(source, change->pid, &change->mapping);
    else if (jvm && (change->kind == NSP_CHANGE_EXEC || is_new_process))
        forget(source, jvm);
}

/* Its memory reads as an empty file then. */
static bool has_ended(const struct jvm *jvm)
{
    uint8_t byte = 0;
    return jvm->memory >= 0 && !pread(jvm->memory, &byte, 1, 0);
}

static void catch_up(void *context, uint64_t ns)
{
    struct source *source = context;
    for (size_t i = source->jvms.count; i--;) {
        struct jvm *jvm = source->jvms.items[i];
        if (jvm->ended_by_ns && ns > jvm->ended_by_ns) {
            forget(source, &source->jvms.items[i]);
            continue;
        }
        if (!nsp_jvm_link_tell(&jvm->link, ns) && !jvm->ended_by_ns && has_ended(jvm))
            jvm->ended_by_ns = nsp_sample_clock();
        jvm->was_tried = false;
        if (jvm->is_ready)
            nsp_jvm_frames_begin_round(&jvm->frames);
    }
}

static struct nsp_error *make_ready(struct jvm *jvm)
{
    if (has_ended(jvm))
        return nsp_error_create("it ended before they could be read");
    NSP_CLEANUP(nsp_jvm_tables_deinit) struct nsp_jvm_tables tables = {0};
    NSP_TRY(nsp_jvm_tables_init(&tables, jvm->memory, jvm->library, jvm->bias));
    NSP_TRY(nsp_jvm_layout_init(&jvm->frames.cache.layout, &tables));
    bool has_exact_lines = false;
    nsp_error_destroy(nsp_jvm_option(&tables, "DebugNonSafepoints", &has_exact_lines));
    jvm->has_rough_lines = !has_exact_lines;
    jvm->is_ready = jvm->frames.cache.layout.code.end;
    if (jvm->is_ready)
        nsp_jvm_frames_begin_round(&jvm->frames);
    return NULL;
}

static void warn_of_lines(const struct source *source, struct jvm *jvm)
{
    nsp_recording_add_warning(
        source->recording,
        "Java code that was compiled before the recording has lines and inlining only at its calls "
        "and safepoints, so samples are shown at the next of those; for exact lines, start the JVM "
        "under `record`, or with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.");
    jvm->has_rough_lines = false;
}

static enum nsp_unwound step(void *context, const struct nsp_raw_sample *sample,
                             struct nsp_unwind_cursor *cursor, struct nsp_stack_frames *frames)
{
    struct source *source = context;
    struct jvm **found = find(source, sample->pid), *jvm = found ? *found : NULL;
    if (!jvm || !jvm->library || jvm->memory < 0)
        return NSP_STEP_UNKNOWN;
    bool is_generated = !NSP_LAST(frames).frame;
    if (!jvm->is_ready && is_generated && !jvm->was_tried && jvm->tries++ < MOST_TRIES) {
        nsp_error_destroy(jvm->failure);
        jvm->failure = make_ready(jvm);
        jvm->was_tried = true;
    }
    struct nsp_jvm_site *site = NULL;
    bool is_innermost = !cursor->is_return;
    bool skids = nsp_sample_skids(sample);
    enum nsp_unwound result =
        jvm->is_ready ? nsp_jvm_step(&jvm->frames, cursor, &site) : NSP_STEP_UNKNOWN;
    if (site)
        NSP_LAST(frames).frame = nsp_java_describe(&jvm->describer, site, is_innermost, skids);
    else if (result == NSP_STEP_DONE || (result == NSP_STEP_STUCK && !is_innermost))
        frames->count--;
    if (site && jvm->has_rough_lines && is_innermost && site->blob && site->blob->records.count)
        warn_of_lines(source, jvm);
    return result;
}

static void finish(void *context)
{
    struct source *source = context;
    while (source->jvms.count)
        forget(source, source->jvms.items);
    NSP_RELEASE(&source->jvms);
    nsp_java_descriptions_finish(&source->descriptions);
    free(source);
}

struct nsp_code_source nsp_java_source_create(const struct nsp_resolver_options *options,
                                              void (*tell)(const char *message))
{
    const struct source source = {.recording = options->recording,
                                  .tell = tell,
                                  .machine = options->machine,
                                  .descriptions = {.writer = options->writer}};
    return (struct nsp_code_source){.context = nsp_duplicate(&source, sizeof source),
                                    .changed = changed,
                                    .catch_up = catch_up,
                                    .step = step,
                                    .finish = finish};
}
