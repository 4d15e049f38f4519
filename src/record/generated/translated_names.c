#include "record/generated/translated_names.h"

#include <elf.h>

#include "analysis/recording/recording_instructions.h"
#include "jit/names.h"
#include "process/procfs.h"
#include "record/generated/generator.h"
#include "record/sampling/sample_event.h"

#define OBJECT_SHIFT 40
#define ROOM_BEFORE (UINT64_C(1) << 32) /* For code that starts before its object. */
#define READ_INTERVAL_NS 5000000

struct process {
    pid_t pid;
    uint64_t image; /* Differs after an exec. */
    struct nsp_generator *generator;
    bool has_dump, has_ended;
    uint64_t read_ns;
};

struct object {
    struct process *process;
    uint64_t bias;
    /* Of its last translation. All that was translated before was still unchanged then. */
    uint64_t ns;
};

struct nsp_translated_names {
    struct nsp_recording *recording;
    struct nsp_jit_setting setting;
    uint32_t module;
    struct NSP_VECTOR(struct process *) processes;
    struct NSP_VECTOR(struct object) objects;
    struct nsp_map object_indexes; /* By their numbers; plus 1. */
};

struct nsp_translated_names *nsp_translated_names_create(struct nsp_recording *recording,
                                                         void (*tell)(const char *message))
{
    struct nsp_translated_names *names = nsp_alloc(1, sizeof *names);
    names->recording = recording;
    names->setting =
        (struct nsp_jit_setting){.is_live = true, .recording = recording, .tell = tell};
    return names;
}

void nsp_translated_names_destroy(struct nsp_translated_names *names)
{
    if (!names)
        return;
    names->setting.recording = NULL;
    NSP_EACH (process, &names->processes) {
        nsp_generator_destroy((*process)->generator);
        free(*process);
    }
    NSP_RELEASE(&names->processes);
    NSP_RELEASE(&names->objects);
    NSP_RELEASE(&names->setting.buffer);
    nsp_map_deinit(&names->object_indexes);
    free(names);
}

static void end_gone(struct nsp_translated_names *names)
{
    NSP_EACH (process, &names->processes)
        if (!(*process)->has_ended && !nsp_proc_live_thread((*process)->pid)) {
            (*process)->has_ended = true;
            nsp_generator_end((*process)->generator);
        }
}

static struct process *process_of(struct nsp_translated_names *names, pid_t tid)
{
    struct nsp_task_status status = {.pid = tid};
    nsp_task_status_read(tid, &status);
    uint64_t image = nsp_proc_auxiliary(tid, AT_RANDOM);
    for (size_t i = names->processes.count; i-- > 0;) {
        struct process *process = names->processes.items[i];
        if (process->pid == status.pid && process->image == image && !process->has_ended)
            return process;
    }
    end_gone(names);
    struct process fresh = {
        status.pid, image, .generator = nsp_generator_create(&names->setting, status.pid, 0, NULL)};
    NSP_PUSH(&names->processes, nsp_duplicate(&fresh, sizeof fresh));
    return NSP_LAST(&names->processes);
}

static void find_dumps(struct process *process, pid_t tid)
{
    NSP_CLEANUP(nsp_maps_deinit) struct nsp_maps maps = {0};
    nsp_error_destroy(nsp_maps_read(tid, &maps));
    NSP_EACH (mapping, &maps)
        if (mapping->executable && nsp_is_jitdump_path(mapping->path)) {
            nsp_generator_add_dump(process->generator, mapping->path, mapping->inode, 0);
            process->has_dump = true;
        }
}

uint32_t nsp_translated_names_add(struct nsp_translated_names *names, pid_t tid,
                                  struct nsp_code_object object)
{
    struct process *process = process_of(names, tid);
    if (!process->has_dump)
        find_dumps(process, tid);
    uint64_t base = (uint64_t)names->objects.count << OBJECT_SHIFT;
    if (!nsp_generator_has_files(process->generator) ||
        base >> OBJECT_SHIFT != names->objects.count ||
        (object.end - object.start + 2 * ROOM_BEFORE) >> OBJECT_SHIFT)
        return nsp_recording_add_code(names->recording, object);
    if (!names->objects.count)
        names->module =
            nsp_recording_add_module(names->recording, nsp_jit_module_name(NSP_JIT_PLAIN), "", 0);
    object.module = names->module;
    object.bias = object.start - base - ROOM_BEFORE;
    NSP_PUSH(&names->objects, {process, object.bias, nsp_sample_clock()});
    uint32_t number = nsp_recording_add_code(names->recording, object);
    nsp_map_put(&names->object_indexes, number, names->objects.count);
    return number;
}

void nsp_translated_names_touch(struct nsp_translated_names *names, uint32_t object)
{
    uint64_t index = names ? nsp_map_get(&names->object_indexes, object) : 0;
    if (!index)
        return;
    struct object *touched = &names->objects.items[index - 1];
    touched->ns = nsp_sample_clock();
    /* What the process has not flushed can be read only while it lives. */
    if (touched->ns - touched->process->read_ns > READ_INTERVAL_NS) {
        touched->process->read_ns = touched->ns;
        nsp_generator_find(touched->process->generator, 0, touched->ns);
    }
}

struct namer {
    struct nsp_translated_names *names;
    struct nsp_source_encoder encoder;
    struct nsp_strings texts; /* The encoder compares a row with the one before. */
};

static struct nsp_source_line line_of(struct namer *namer, struct nsp_jit_position at)
{
    if (!at.file || !at.line)
        return (struct nsp_source_line){0};
    NSP_PUSH(&namer->texts, nsp_jit_shown_file(at.file));
    return (struct nsp_source_line){NSP_LAST(&namer->texts), at.line, at.column};
}

static uint32_t function_at(struct namer *namer, const struct nsp_jit_code *code, uint64_t start)
{
    struct nsp_recording *recording = namer->names->recording;
    NSP_AUTO_FREE char *name = nsp_jit_shown_name(&code->function);
    bool added = false;
    uint32_t function =
        nsp_recording_find_function(recording, namer->names->module, name, start, &added);
    NSP_AUTO_FREE char *file = nsp_jit_shown_file(code->function.declared.file);
    if (added && file)
        nsp_recording_locate_function(recording, function, file, code->function.declared.line);
    return function;
}

/* Puts the inlined frame of that index and those round it, which all start at `start`. */
static uint32_t put_frames(struct namer *namer, const struct nsp_jit_code *code, uint32_t index,
                           uint64_t start)
{
    NSP_AUTO_VECTOR struct NSP_VECTOR(const struct nsp_jit_frame *) chain = {0};
    for (; index != NSP_JIT_NO_FRAME; index = code->frames[index].parent)
        NSP_PUSH(&chain, &code->frames[index]);
    uint32_t frame = NSP_NO_SOURCE;
    while (chain.count) {
        const struct nsp_jit_frame *inlined = chain.items[--chain.count];
        NSP_AUTO_FREE char *name = nsp_jit_shown_name(&inlined->function);
        frame = nsp_source_put_frame(
            &namer->encoder,
            &(struct nsp_source_frame){name, start, frame, line_of(namer, inlined->call)});
    }
    return frame;
}

/* Returns where it stopped, which is at most `end`. */
static uint64_t name_row(struct namer *namer, uint64_t address, uint64_t end)
{
    const struct object *object = &namer->names->objects.items[address >> OBJECT_SHIFT];
    struct nsp_generator *generator = object->process->generator;
    struct nsp_jit_hit hit = nsp_generator_find(generator, address + object->bias, object->ns);
    if (!hit.code)
        return address + 1;
    nsp_generator_find_inlining(generator, hit.code);
    const struct nsp_jit_code *code = hit.code;
    const struct nsp_jit_line *line = nsp_jit_line_at(code, hit.offset);
    size_t next = line ? (size_t)(line - code->lines) + 1 : 0;
    uint64_t start = address - hit.offset;
    end = NSP_MIN(end, start + code->size);
    if (next < code->line_count)
        end = NSP_MIN(end, start + code->lines[next].offset);
    /* Newer code may have taken a part of its place. */
    uint64_t stop = address + 1;
    while (stop < end &&
           nsp_generator_find(generator, stop + object->bias, object->ns).code == code)
        stop++;
    struct nsp_source_row row = {
        .start = address,
        .end = stop,
        .module = namer->names->module,
        .function = function_at(namer, code, start),
        .frame = line ? put_frames(namer, code, line->frame, address) : NSP_NO_SOURCE,
        .at = line_of(namer, line ? line->at : (struct nsp_jit_position){0})};
    nsp_source_put_row(&namer->encoder, &row);
    return stop;
}

void nsp_translated_names_write(struct nsp_translated_names *names)
{
    if (!names)
        return;
    end_gone(names);
    if (!names->objects.count)
        return;
    NSP_EACH (process, &names->processes) /* To read what has come since. */
        nsp_generator_find((*process)->generator, 0, nsp_sample_clock());
    struct namer namer = {.names = names};
    NSP_AUTO_VECTOR struct nsp_code_extents unnamed =
        nsp_recording_take_unnamed(names->recording, names->module);
    NSP_EACH (extent, &unnamed)
        for (uint64_t at = extent->start; at < extent->end;)
            at = name_row(&namer, at, extent->end);
    nsp_recording_add_sources(names->recording, &namer.encoder);
    nsp_source_encoder_deinit(&namer.encoder);
    nsp_strings_release(&namer.texts);
}
