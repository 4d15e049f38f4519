#include "record/generated/jit_source.h"

#include "record/generated/landmarks.h"
#include "record/generated/sampled_code.h"
#include "record/generated/stepping.h"
#include "record/sampling/sample_event.h"
#include "record/sampling/skid.h"

#define NAMELESS_WORTH_A_NOTE 10

/* What one process ran between a fork or an exec and the next. */
struct image {
    uint32_t pid;
    uint64_t gone_ns;                /* When it was seen to have gone, or 0. */
    struct nsp_generator *generator; /* NULL once it is retired. */
    struct nsp_sampled_code sampled;
    struct nsp_skid skid;
    struct image *parent;
    size_t children; /* That are not retired, and may thus run its code. */
    size_t nameless; /* Samples in anonymous memory, of which nothing was known. */
    bool is_exiting, has_ended;
};

struct images NSP_VECTOR(struct image *);

struct source {
    struct nsp_recording *recording;
    struct nsp_sample_writer *writer;
    struct nsp_machine *machine;
    struct nsp_switching *switching;
    struct nsp_jit_setting setting;
    struct nsp_map latest; /* By process id. */
    struct images all;
    struct images exiting;
    struct nsp_kept_code kept;
    bool has_exact_addresses;
    bool skids; /* The sample at hand. */
};

/* Frees its code as early as can be, since a build may run a runtime thousands of times. */
static void retire(struct source *source, struct image *image)
{
    for (; image && image->generator && image->has_ended && !image->children;
         image = image->parent) {
        nsp_sampled_code_finish(&image->sampled, source->writer, image->generator, &source->kept);
        nsp_skid_deinit(&image->skid);
        nsp_generator_destroy(image->generator);
        image->generator = NULL;
        if (image->parent)
            image->parent->children--;
    }
}

static void end(struct source *source, struct image *image)
{
    if (!image || image->has_ended)
        return;
    image->has_ended = true;
    nsp_generator_end(image->generator);
    if (image->nameless >= NAMELESS_WORTH_A_NOTE && !nsp_generator_has_files(image->generator))
        nsp_recording_add_note(
            source->recording,
            "Some generated code has no names, since its process wrote no jitdump "
            "or perf map. Start it under `record --sample`, or give Node.js "
            "--perf-prof and Python -X perf.");
    retire(source, image);
}

static struct image *begin(struct source *source, uint32_t pid, uint64_t ns, struct image *parent)
{
    struct image *image = nsp_alloc(1, sizeof *image);
    parent = parent && parent->generator ? parent : NULL;
    *image = (struct image){.pid = pid,
                            .parent = parent,
                            .generator = nsp_generator_create(&source->setting, (pid_t)pid, ns,
                                                              parent ? parent->generator : NULL)};
    if (parent)
        parent->children++;
    end(source, nsp_map_get_pointer(&source->latest, pid));
    nsp_map_put(&source->latest, pid, (uintptr_t)image);
    NSP_PUSH(&source->all, image);
    return image;
}

static struct image *current(struct source *source, uint32_t pid, uint64_t ns)
{
    struct image *image = nsp_map_get_pointer(&source->latest, pid);
    return image && !image->has_ended ? image : begin(source, pid, ns, NULL);
}

/* A process is switched on just after its exec, so by `ns` we have heard of that. */
static void adopt_switched(struct source *source, uint64_t ns)
{
    struct nsp_switching *switching = source->switching;
    if (NSP_LIKELY(!switching || !switching->switched.count))
        return;
    size_t kept = 0;
    NSP_EACH (switched, &switching->switched) {
        if (switched->ns > ns) {
            switching->switched.items[kept++] = *switched;
            continue;
        }
        struct image *image = current(source, (uint32_t)switched->pid, switched->ns);
        if (switched->is_python)
            nsp_generator_adopt_python_table(image->generator, switched->file);
        else
            nsp_generator_adopt_dump(image->generator, switched->file, switched->path);
    }
    switching->switched.count = kept;
}

static void changed(void *context, const struct nsp_change *change)
{
    struct source *source = context;
    adopt_switched(source, change->ns);
    struct image *image = nsp_map_get_pointer(&source->latest, change->pid);
    if (change->kind == NSP_CHANGE_MAP && nsp_is_jitdump_path(change->mapping.binary->path)) {
        nsp_generator_add_dump(current(source, change->pid, change->ns)->generator,
                               change->mapping.binary->path, change->mapping.inode, change->ns);
    } else if (change->kind == NSP_CHANGE_EXEC) {
        begin(source, change->pid, change->ns, NULL);
    } else if (change->kind == NSP_CHANGE_FORK && change->pid != change->parent.pid) {
        begin(source, change->pid, change->ns,
              nsp_map_get_pointer(&source->latest, change->parent.pid));
    } else if (change->kind == NSP_CHANGE_EXIT && change->pid == change->tid && image &&
               source->setting.is_live && !image->is_exiting) {
        image->is_exiting = true; /* Its other threads may go on. */
        NSP_PUSH(&source->exiting, image);
    }
}

static void catch_up(void *context, uint64_t ns)
{
    struct source *source = context;
    adopt_switched(source, ns);
    size_t kept = 0;
    NSP_EACH (each, &source->exiting) {
        struct image *image = *each;
        if (!image->gone_ns && !nsp_proc_live_thread((pid_t)image->pid))
            image->gone_ns = nsp_sample_clock();
        if (image->gone_ns && image->gone_ns <= ns) /* So all its samples have come. */
            end(source, image);
        if (!image->has_ended)
            source->exiting.items[kept++] = image;
    }
    source->exiting.count = kept;
}

struct moment {
    struct source *source;
    struct image *image;
    uint64_t ns;
};

static bool is_code(void *context, uint64_t address)
{
    const struct moment *moment = context;
    struct nsp_machine *machine = moment->source->machine;
    struct nsp_space *space = nsp_machine_space(machine, moment->image->pid, false);
    return (space && nsp_machine_mapping(machine, space, address)) ||
           nsp_generator_find(moment->image->generator, address, moment->ns).code;
}

static enum nsp_unwound step(void *context, const struct nsp_raw_sample *sample,
                             struct nsp_unwind_cursor *cursor, struct nsp_stack_frames *frames)
{
    struct source *source = context;
    adopt_switched(source, sample->ns);
    struct moment moment = {source, current(source, sample->pid, 0), sample->ns};
    struct nsp_jit_hit hit =
        nsp_generator_find(moment.image->generator, nsp_unwind_address(cursor), sample->ns);
    if (!hit.code)
        return NSP_STEP_UNKNOWN;
    enum nsp_unwound result = nsp_landmark_step(hit, cursor, frames);
    if (result != NSP_STEP_UNKNOWN)
        return result;
    /* What a Python function's stub calls is the interpreter's loop, running that function. */
    NSP_LAST(frames).replaces_callee = hit.code->kind == NSP_JIT_PYTHON && cursor->is_return;
    return nsp_jit_step(hit, cursor, (struct nsp_code_test){is_code, &moment});
}

static void note_leaf(void *context, const struct nsp_raw_sample *sample,
                      struct nsp_unwind_cursor *cursor)
{
    (void)cursor;
    struct source *source = context;
    source->skids = !source->has_exact_addresses && nsp_sample_skids(sample);
}

static bool is_anonymous(struct nsp_machine *machine, uint32_t pid, uint64_t address)
{
    struct nsp_space *space = nsp_machine_space(machine, pid, false);
    const struct nsp_foreign_mapping *mapping =
        space ? nsp_machine_mapping(machine, space, address) : NULL;
    const char *path = mapping && mapping->binary ? mapping->binary->path : "/";
    return nsp_is_anonymous_path(path) || nsp_starts_with(path, "/memfd:");
}

static uint32_t locate(void *context, uint32_t pid, uint64_t ns, uint64_t address, bool is_return)
{
    struct source *source = context;
    adopt_switched(source, ns);
    struct image *image = current(source, pid, 0);
    address -= is_return;
    struct nsp_jit_hit hit = nsp_generator_find(image->generator, address, ns);
    int back = hit.code && !is_return && source->skids
                   ? (int)nsp_skid_back(&image->skid, hit.code, hit.offset)
                   : 0;
    address -= (uint64_t)back;
    hit.offset -= (uint64_t)back;
    enum nsp_jit_certainty certainty = nsp_generator_certainty(image->generator, ns);
    bool is_nameless = !hit.code && is_anonymous(source->machine, pid, address);
    image->nameless += is_nameless && !is_return;
    if (certainty == NSP_JIT_SURE || (hit.code && certainty == NSP_JIT_SURE_IF_FOUND))
        return hit.code ? nsp_sampled_code_frame(&image->sampled, source->writer, hit) : 0;
    if (!hit.code && !is_nameless)
        return 0;
    return nsp_sampled_code_open_frame(&image->sampled, source->writer, hit, address, ns,
                                       certainty == NSP_JIT_UNSURE);
}

static void finish(void *context)
{
    struct source *source = context;
    adopt_switched(source, UINT64_MAX);
    NSP_EACH (image, &source->all)
        end(source, *image);
    nsp_kept_code_finish(&source->kept, source->writer);
    NSP_EACH (image, &source->all)
        free(*image);
    NSP_RELEASE(&source->all);
    NSP_RELEASE(&source->exiting);
    NSP_RELEASE(&source->setting.buffer);
    nsp_map_deinit(&source->latest);
    free(source);
}

struct nsp_code_source nsp_jit_source(const struct nsp_resolver_options *options,
                                      const struct nsp_jit_setting *setting,
                                      struct nsp_switching *switching)
{
    struct source *source = nsp_alloc(1, sizeof *source);
    *source =
        (struct source){options->recording,  options->writer,
                        options->machine,    switching,
                        .setting = *setting, .has_exact_addresses = options->has_exact_addresses};
    return (struct nsp_code_source){.context = source,
                                    .changed = changed,
                                    .catch_up = catch_up,
                                    .adjust = note_leaf,
                                    .step = step,
                                    .locate = locate,
                                    .finish = finish};
}
