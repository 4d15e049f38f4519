#include "record/sampling/native_code.h"

#include "binary/debug_info.h"
#include "record/mapped_files.h"
#include "record/sampling/skid.h"

#define LONGEST_DECODED (1 << 20)

static struct nsp_native_file *file_of(struct nsp_native_code *code, struct nsp_binary *binary)
{
    while (code->files.count <= binary->number)
        NSP_PUSH(&code->files, NULL);
    if (code->files.items[binary->number])
        return code->files.items[binary->number];
    struct nsp_native_file *file = code->files.items[binary->number] = nsp_alloc(1, sizeof *file);
    file->binary = binary;
    file->elsewhere.file = file;
    nsp_writer_lock_release(&code->options->lock);
    const struct nsp_elf *elf = nsp_binaries_open(&code->options->machine->binaries, binary);
    file->table = elf ? nsp_unwind_table_create(elf) : NULL;
    file->has_lines = elf && nsp_debug_info_exists(elf);
    nsp_writer_lock_take(&code->options->lock);
    if (elf)
        file->module = nsp_samples_module(code->options->writer, binary->path, elf->build_id);
    return file;
}

/* NULL if nothing is mapped there. `*linked` is left alone unless it is an ELF file's code. */
static struct nsp_native_file *file_at(struct nsp_native_code *code, struct nsp_space *space,
                                       uint64_t address, uint64_t *linked)
{
    const struct nsp_foreign_mapping *mapping =
        nsp_machine_mapping(code->options->machine, space, address);
    if (!mapping || !mapping->binary)
        return NULL;
    struct nsp_native_file *file = file_of(code, mapping->binary);
    uint64_t offset = address - mapping->start + mapping->offset;
    uint64_t bias = 0;
    if (file->table && !file->binary->why_missing &&
        nsp_mapped_file_bias(file->binary->elf, (struct nsp_range){address, address + 1}, offset,
                             &bias))
        *linked = address - bias;
    return file;
}

static int skid_back(struct nsp_native_file *file, struct nsp_range function, uint64_t address)
{
    uint64_t size = function.end - function.start;
    struct nsp_reader bytes = nsp_elf_reader_at(file->binary->elf, function.start);
    if (!nsp_range_holds(function, address) || size > NSP_MIN(bytes.size, LONGEST_DECODED))
        return 0;
    /* In a damaged table, two functions may have one start. */
    uint64_t key = function.start * LONGEST_DECODED + size;
    int16_t *lengths = nsp_map_get_pointer(&file->skids, key);
    if (!lengths)
        nsp_map_put(&file->skids, key, (uintptr_t)(lengths = nsp_skid_lengths(bytes.data, size)));
    return nsp_skid_length(lengths, bytes.data, address - function.start);
}

struct nsp_code_owners *nsp_native_file_owners(struct nsp_native_code *code,
                                               struct nsp_native_file *file)
{
    if (!file->owners) {
        nsp_writer_lock_release(&code->options->lock);
        file->owners = nsp_alloc(1, sizeof *file->owners);
        nsp_code_owners_init(file->owners, file->binary->elf);
        nsp_writer_lock_take(&code->options->lock);
    }
    return file->owners;
}

static uint32_t frame_at(struct nsp_native_code *code, struct nsp_native_file *file,
                         uint64_t address)
{
    uint32_t frame = (uint32_t)nsp_map_get(&file->frames, address);
    if (!frame) {
        frame = nsp_samples_add_frame(code->options->writer);
        nsp_map_put(&file->frames, address, frame);
        NSP_PUSH(&file->found, {address, frame});
    }
    return frame;
}

static struct nsp_native_site *create_site(struct nsp_native_code *code,
                                           struct nsp_native_file *file, uint64_t address,
                                           enum nsp_site_kind kind)
{
    struct nsp_range function = nsp_unwind_table_function(file->table, address);
    if (!nsp_map_get(&file->functions, function.start))
        nsp_map_put(&file->functions, function.start, ++code->function_count);
    struct nsp_native_site site = {.rule = nsp_unwind_table_rule(file->table, address),
                                   .address = address,
                                   .file = file,
                                   .function =
                                       (uint32_t)nsp_map_get(&file->functions, function.start)};
    /* A signal handler returns to a function's first byte, and the rules begin one earlier. */
    site.address += site.rule.form == NSP_UNWIND_GENERAL && site.rule.general->signal_frame &&
                    function.start == address;
    uint64_t shown = site.address;
    if (kind == NSP_SITE_SKIDDED)
        shown -= skid_back(file, function, address);
    else if (kind == NSP_SITE_CALLER && !file->has_lines)
        shown = nsp_code_owner_find(nsp_native_file_owners(code, file), shown).range.start;
    site.frame = frame_at(code, file, shown);
    return nsp_duplicate(&site, sizeof site);
}

struct nsp_native_site *nsp_native_code_find(struct nsp_native_code *code, struct nsp_space *space,
                                             uint64_t address, enum nsp_site_kind kind)
{
    uint64_t linked = UINT64_MAX;
    struct nsp_native_file *file = file_at(code, space, address, &linked);
    if (!file)
        return NULL;
    struct nsp_native_site *site =
        linked == UINT64_MAX ? &file->elsewhere
                             : nsp_map_get_pointer(&file->sites, nsp_site_key(linked, kind));
    if (!site) {
        site = create_site(code, file, linked, kind);
        nsp_map_put(&file->sites, nsp_site_key(linked, kind), (uintptr_t)site);
    }
    nsp_map_put(&space->cache, nsp_site_key(address, kind), (uintptr_t)site);
    return site;
}

struct nsp_reader nsp_native_code_bytes(struct nsp_native_code *code, struct nsp_space *space,
                                        uint64_t address)
{
    uint64_t linked = UINT64_MAX;
    const struct nsp_native_file *file = file_at(code, space, address, &linked);
    return linked == UINT64_MAX ? nsp_reader_over(NULL, 0)
                                : nsp_elf_reader_at(file->binary->elf, linked);
}

uint32_t nsp_native_unknown_frame(struct nsp_native_code *code, const struct nsp_native_site *site)
{
    struct nsp_sample_writer *writer = code->options->writer;
    struct nsp_native_file *file = site->file;
    const struct nsp_binary *binary = file->binary;
    if (file->unknown_frame)
        return file->unknown_frame;
    bool is_anonymous = nsp_is_anonymous_path(binary->path);
    file->unknown_frame = nsp_samples_add_frame(writer);
    nsp_samples_describe(
        writer, file->unknown_frame,
        &(struct nsp_frame_description){
            .module = nsp_samples_module(writer, is_anonymous ? "[anon]" : binary->path,
                                         binary->elf ? binary->elf->build_id : binary->build_id)});
    if (!is_anonymous && *binary->path == '/' && binary->why_missing) {
        NSP_AUTO_FREE char *note =
            nsp_format("The samples in %s lack names: %s.", binary->path, binary->why_missing);
        nsp_recording_add_note(code->options->recording, note);
    }
    return file->unknown_frame;
}

void nsp_native_code_deinit(struct nsp_native_code *code)
{
    NSP_EACH (slot, &code->files) {
        struct nsp_native_file *file = *slot;
        if (!file)
            continue;
        if (file->owners)
            nsp_code_owners_deinit(file->owners);
        free(file->owners);
        nsp_unwind_table_destroy(file->table);
        nsp_map_free_values(&file->sites);
        nsp_map_free_values(&file->skids);
        nsp_map_deinit(&file->frames);
        nsp_map_deinit(&file->functions);
        nsp_map_deinit(&file->callees);
        nsp_map_deinit(&file->codes);
        NSP_RELEASE(&file->found);
        free(file);
    }
    NSP_RELEASE(&code->files);
    nsp_map_deinit(&code->calls);
}
