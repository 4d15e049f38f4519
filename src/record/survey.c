/* Finds the files that a process has mapped, and has those of interest planned. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "process/memory.h"
#include "record/adapters/adapters.h"
#include "record/adapters/automatic.h"
#include "record/sites/selection.h"

static bool name_is_among(const char *path, const char *const *globs)
{
    for (; *globs; globs++)
        if (fnmatch(*globs, basename(path), 0) == 0)
            return true;
    return false;
}

/* The libraries that make the system calls, load the libraries and unwind the stacks. */
static bool is_support_library(const char *path)
{
    static const char *const globs[] = {"libc.so*", "libc-[0-9]*.so", "libpthread-[0-9]*.so",
                                        "ld-*.so*", "libgcc_s.so*",   NULL};
    return name_is_among(path, globs);
}

/* As libpython3.11.so is for python3.11. */
static bool is_named_after_program(const char *program, const char *path)
{
    NSP_AUTO_FREE char *name = nsp_format("lib%s.", program ? basename(program) : "");
    return nsp_starts_with(basename(path), name);
}

static void note_size(struct nsp_target *target, const struct nsp_mapping *mapping,
                      const char *program, bool is_library)
{
    enum {
        NAMESAKE_WEIGHT = 8
    };
    struct nsp_session *session = target->session;
    static const char *const language_libraries[] = {
        "libm.so*",    "libstdc++.so*", "libc++.so*", "libgfortran.so*",
        "lib?san.so*", "libubsan.so*",  NULL};
    uint64_t size = mapping->end - mapping->start;
    if (is_library && is_named_after_program(program, mapping->path))
        size *= NAMESAKE_WEIGHT;
    if (!is_library) {
        session->largest_executable = NSP_MAX(session->largest_executable, size);
    } else if (size > session->largest_library &&
               !name_is_among(mapping->path, language_libraries)) {
        session->largest_library = size;
        free(session->result->largest_library);
        session->result->largest_library = nsp_strdup(basename(mapping->path));
    }
}

bool nsp_mapping_bias(const struct nsp_elf *elf, const struct nsp_mapping *mapping, uint64_t *bias)
{
    NSP_EACH (segment, &elf->segments)
        if (segment->executable && (segment->offset & -(uint64_t)NSP_PAGE) == mapping->offset) {
            *bias = mapping->start - (segment->address & -(uint64_t)NSP_PAGE);
            return true;
        }
    return false;
}

bool nsp_target_has_file(const struct nsp_target *target, const struct nsp_elf *elf, uint64_t bias)
{
    uint8_t header[1024];
    const struct nsp_segment *first = &elf->segments.items[0];
    size_t size = NSP_MIN(sizeof header, first->file_size);
    if (first->executable || first->writable) /* Only the ELF header is sure to be unchanged. */
        size = NSP_MIN(size, 64);
    struct nsp_error *err = nsp_memory_read(target->memory, bias + first->address, header, size);
    nsp_error_destroy(err);
    return !err && memcmp(header, first->data, size) == 0;
}

int nsp_target_open_file(const struct nsp_target *target, const struct nsp_mapping *mapping,
                         bool is_executable)
{
    /* Only this leads to a library that was replaced, and it takes CAP_CHECKPOINT_RESTORE. */
    NSP_AUTO_FREE char *mapped = nsp_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->pid,
                                            mapping->start, mapping->end);
    NSP_AUTO_FREE char *inside = is_executable && !target->mailbox
                                     ? nsp_format("/proc/%d/exe", target->pid)
                                     : nsp_format("/proc/%d/root%s", target->pid, mapping->path);
    int fd = mapping->replaced ? open(mapped, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 || (mapping->replaced && !is_executable))
        return fd;
    fd = open(inside, O_RDONLY | O_CLOEXEC);
    /* The path is ours if the process has only changed its root. */
    return fd < 0 && !mapping->replaced ? open(mapping->path, O_RDONLY | O_CLOEXEC) : fd;
}

struct nsp_elf *nsp_target_open_library(const struct nsp_target *target,
                                        const struct nsp_mapping *mapping)
{
    NSP_AUTO_CLOSE int fd = nsp_target_open_file(target, mapping, false);
    struct nsp_elf *elf = NULL;
    if (fd >= 0)
        nsp_error_destroy(nsp_elf_open(fd, mapping->path, &elf));
    return elf;
}

static struct nsp_error *open_module(struct nsp_target *target, const struct nsp_mapping *mapping,
                                     struct nsp_module_use use, struct nsp_module **module)
{
    NSP_AUTO_CLOSE int fd = nsp_target_open_file(target, mapping, use.is_executable);
    if (fd < 0 && mapping->replaced)
        return nsp_error_create("it has been deleted or replaced, and reading the old one takes "
                                "CAP_CHECKPOINT_RESTORE");
    if (fd < 0)
        return nsp_error_system(errno, "opening it");
    return nsp_modules_get(target->session, fd, mapping->path, use, module);
}

bool nsp_is_selected_program(struct nsp_session *session, pid_t pid, int memory, const char *path)
{
    NSP_AUTO_FREE char *invoked =
        session->options->executables.count
            ? nsp_memory_read_string(memory, nsp_proc_auxiliary(pid, AT_EXECFN))
            : NULL;
    return nsp_select_executable(session, path, invoked ? invoked : path);
}

static void consider(struct nsp_target *target, const struct nsp_mapping *mapping,
                     const char *program, bool is_executable)
{
    struct nsp_session *session = target->session;
    bool selected =
        is_executable ? nsp_is_selected_program(session, target->pid, target->memory, mapping->path)
                      : nsp_select_library(session, mapping->path) ||
                            nsp_auto_selects_library(target, mapping);
    if (!is_executable)
        nsp_adapters_recognise(target, mapping);
    bool is_adapted = nsp_adapters_want(session, mapping->path);
    selected &= !nsp_only_samples(session->options); /* So it need not be decoded. */
    bool supports = is_executable || is_support_library(mapping->path);
    if (is_executable || (!supports && !is_adapted))
        note_size(target, mapping, program, !is_executable);
    bool probed = nsp_searches_libraries(session->options) && (selected || !is_executable);
    struct nsp_routes *routes = nsp_replacing_routes(&session->replacing, mapping);
    if (!selected && !supports && !probed && !routes && !is_adapted)
        return;
    struct nsp_module *module = NULL;
    struct nsp_error *err = open_module(
        target, mapping, (struct nsp_module_use){selected, supports, probed, is_executable, routes},
        &module);
    uint64_t bias = 0;
    if (err) {
        if (selected || supports || routes ||
            is_adapted) /* Not all that is mapped as code is a library. */
            nsp_session_note_untraced(session, "%s is left untraced: %s", mapping->path,
                                      err->message);
        nsp_error_destroy(err);
    } else if (module && nsp_mapping_bias(module->elf, mapping, &bias) &&
               nsp_target_has_file(target, module->elf, bias)) {
        module->mapped_inode = mapping->inode;
        NSP_PUSH(&target->arrivals, {module->number, bias});
    }
}

static bool covers(const struct nsp_target *target, uint32_t number, uint64_t bias,
                   const struct nsp_mapping *mapping)
{
    if (number >= target->session->modules.count)
        return false;
    const struct nsp_module *module = target->session->modules.items[number];
    return module->mapped_inode == mapping->inode &&
           nsp_range_holds(module->elf->extent, mapping->start - bias);
}

/* Whether its module is still mapped. Marks those mappings as `known`. */
static bool find_mappings(const struct nsp_target *target, const struct nsp_rt_region *region,
                          bool *known)
{
    const struct nsp_maps *maps = &target->maps;
    if (!region->loaded || region->module >= target->session->modules.count)
        return false;
    struct nsp_range extent = target->session->modules.items[region->module]->elf->extent;
    bool is_present = false;
    for (size_t i = nsp_last_at_most(maps->items, maps->count, sizeof *maps->items,
                                     region->bias + extent.start);
         i < maps->count && maps->items[i].start < region->bias + extent.end; i++)
        if (maps->items[i].executable && maps->items[i].inode &&
            covers(target, region->module, region->bias, &maps->items[i]))
            is_present = known[i] = true;
    return is_present;
}

static void survey_maps(struct nsp_target *target)
{
    NSP_AUTO_FREE char *executable = nsp_proc_executable(target->pid);
    bool runs_loader = executable && is_support_library(executable); /* As in `ld.so ./program`. */
    NSP_AUTO_FREE bool *has_region = nsp_alloc(target->maps.count, sizeof *has_region);
    uint64_t end = target->maps.is_partial ? NSP_LAST(&target->maps).end : UINT64_MAX;
    NSP_EACH (region, &target->regions) {
        bool is_present = region->bias < end && find_mappings(target, region, has_region);
        if (!target->maps.is_partial)
            region->loaded = is_present;
    }
    NSP_EACH (mapping, &target->maps) {
        if (!mapping->executable || !mapping->inode)
            continue;
        bool known = has_region[mapping - target->maps.items];
        NSP_EACH (arrival, &target->arrivals)
            known |= covers(target, arrival->module, arrival->bias, mapping);
        bool is_executable = executable && strcmp(executable, mapping->path) == 0;
        if (!known && (!is_executable || !target->mailbox))
            consider(target, mapping, executable,
                     is_executable || (runs_loader && !strstr(basename(mapping->path), ".so")));
    }
}

struct nsp_error *nsp_target_survey(struct nsp_target *target)
{
    NSP_TRY(nsp_maps_read(target->pid, &target->maps));
    survey_maps(target);
    return NULL;
}

struct nsp_error *nsp_target_survey_additions(struct nsp_target *target, uint64_t highest)
{
    NSP_TRY(nsp_maps_read_through(target->pid, highest, &target->maps));
    target->regions_unchanged = target->maps.is_partial ? target->regions.count : 0;
    survey_maps(target);
    return NULL;
}
