#include "record/translated_files.h"

#include "analysis/recording/recording_instructions.h"
#include "record/code_names.h"
#include "record/generated/translated_names.h"
#include "record/mapped_files.h"
#include "record/target.h"

#define NO_FILE UINT32_MAX

struct nsp_translated_file {
    struct stat file; /* Zeroed for the vDSO. */
    struct nsp_elf *elf;
    uint32_t module;
    bool is_mapped; /* So `elf` changes if the file does. */
};

/* NULL if the file has no hooks yet. */
static const struct nsp_module *patched_module(const struct nsp_session *session,
                                               const struct stat *file)
{
    NSP_EACH (module, &session->modules)
        if ((*module)->plan.edits.count && nsp_same_file(&(*module)->file, file))
            return *module;
    return NULL;
}

/* NULL if it is of no ELF file that can be read. */
static const struct nsp_translated_file *file_of(struct nsp_session *session, pid_t tid,
                                                 const struct nsp_mapping *mapping)
{
    struct nsp_translating *translating = &session->translating;
    bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
    if (!is_vdso && !mapping->inode)
        return NULL;
    NSP_AUTO_FREE char *executable = nsp_proc_executable(tid);
    NSP_AUTO_CLOSE int fd =
        is_vdso ? -1
                : nsp_target_open_file(&(struct nsp_target){.pid = tid}, mapping,
                                       executable && !strcmp(executable, mapping->path));
    struct nsp_translated_file found = {0};
    if (!is_vdso && (fd < 0 || fstat(fd, &found.file) < 0))
        return NULL;
    NSP_EACH (known, &translating->files)
        if (nsp_same_file(&known->file, &found.file))
            return known;
    nsp_error_destroy(is_vdso ? nsp_mapped_vdso_open(tid, mapping->start, mapping->end, &found.elf)
                              : nsp_mapped_file_open(fd, mapping->path, &translating->copied_bytes,
                                                     &found.elf, &found.is_mapped));
    if (!found.elf)
        return NULL;
    const struct nsp_module *module = patched_module(session, &found.file);
    found.module =
        module && module->traced
            ? module->trace_number
            : nsp_recording_add_module(session->recording, mapping->path, found.elf->build_id, 0);
    NSP_PUSH(&translating->files, found);
    return &NSP_LAST(&translating->files);
}

static struct nsp_code_origin add_object(void *context, pid_t tid,
                                         const struct nsp_mapping *mapping, uint64_t start,
                                         uint64_t end)
{
    struct nsp_session *session = context;
    struct nsp_code_object object = {start, end, NSP_NO_MODULE, 0};
    struct nsp_code_origin origin = {.file = NO_FILE};
    const struct nsp_translated_file *file = file_of(session, tid, mapping);
    if (file && nsp_mapped_file_bias(file->elf, (struct nsp_range){mapping->start, mapping->end},
                                     mapping->offset, &object.bias)) {
        object.module = file->module;
        origin.file = (uint32_t)(file - session->translating.files.items);
    }
    const struct nsp_module *module =
        origin.file == NO_FILE ? NULL : patched_module(session, &file->file);
    if (module && module->plan.loader_hook)
        origin.loader_hook = module->plan.loader_hook + object.bias;
    origin.bias = object.bias;
    struct nsp_translated_names **generated = &session->translating.generated;
    if (origin.file == NO_FILE && !*generated)
        *generated = nsp_translated_names_create(session->recording, session->options->tell);
    origin.number = origin.file == NO_FILE ? nsp_translated_names_add(*generated, tid, object)
                                           : nsp_recording_add_code(session->recording, object);
    return origin;
}

static void unpatch(void *context, const struct nsp_code_origin *origin, uint64_t address,
                    uint8_t *bytes, size_t size)
{
    const struct nsp_session *session = context;
    const struct nsp_module *module =
        origin->file == NO_FILE
            ? NULL
            : patched_module(session, &session->translating.files.items[origin->file].file);
    if (!module)
        return;
    const struct nsp_edit *edits = module->plan.edits.items;
    size_t count = module->plan.edits.count;
    address -= origin->bias;
    for (size_t i = nsp_last_at_most(edits, count, sizeof *edits, address);
         i < count && edits[i].address < address + size; i++) {
        struct nsp_reader original = nsp_elf_reader_at(module->elf, edits[i].address);
        for (uint64_t at = edits[i].address; at < edits[i].address + edits[i].size; at++) {
            uint8_t byte = (uint8_t)nsp_read_fixed(&original, 1);
            if (at - address < size)
                bytes[at - address] = byte;
        }
    }
}

static uint32_t add_place(void *context, uint32_t object, uint64_t address)
{
    struct nsp_session *session = context;
    session->place_count++;
    return nsp_recording_add_place(session->recording, object, address);
}

static void add_bytes(void *context, uint32_t object, uint64_t address, const uint8_t *bytes,
                      size_t size)
{
    struct nsp_session *session = context;
    nsp_recording_add_bytes(session->recording, object, address, bytes, size);
    nsp_translated_names_touch(session->translating.generated, object);
}

struct nsp_code_sink nsp_translated_files_sink(struct nsp_session *session)
{
    return (struct nsp_code_sink){add_object, add_place, add_bytes, unpatch, session};
}

void nsp_instructions_name_code(struct nsp_session *session)
{
    nsp_translated_names_write(session->translating.generated);
    NSP_EACH (file, &session->translating.files) {
        if (!file->is_mapped || !nsp_mapped_file_was_overwritten(file->elf, &file->file)) {
            nsp_name_code(session->recording, file->module, file->elf);
            continue;
        }
        NSP_AUTO_FREE char *note = nsp_format(
            "%s was overwritten during the run, so its code lacks names.", file->elf->path);
        nsp_recording_add_note(session->recording, note);
    }
}

void nsp_translated_files_release(struct nsp_translating *translating)
{
    NSP_EACH (file, &translating->files)
        nsp_elf_destroy(file->elf);
    NSP_RELEASE(&translating->files);
    nsp_translated_names_destroy(translating->generated);
}
