/* The Open Trace Format 2, of Score-P, Vampir and Scalasca. */
#include "analysis/joined/joined.h"
#include "export/export.h"
#include "export/otf2_writer.h"
#include "text/text.h"

#ifdef NSP_HAS_OTF2

enum {
    LEAST_CHUNK = 256 << 10, /* The library clears a whole one for each location. */
    CHUNK_PER_LOCATION = 16, /* A group of all ranks must fit one. */
};

static struct nsp_error *load(struct nsp_otf2_library *functions)
{
    void *library = dlopen("libopen-trace-format2.so.10", RTLD_NOW); /* As Debian names it. */
    library = library ? library : dlopen("libotf2.so.10", RTLD_NOW);
    if (library NSP_OTF2_FUNCTIONS(NSP_LIBRARY_FIND))
        return NULL;
    return nsp_error_create("the OTF2 library is needed: install libopen-trace-format2-10 (%s)",
                            dlerror());
}

static OTF2_ErrorCode note_failure(void *context, const char *file, uint64_t line,
                                   const char *function, OTF2_ErrorCode code, const char *format,
                                   va_list args)
{
    (void)file, (void)line, (void)function, (void)format, (void)args;
    struct nsp_otf2 *otf2 = context;
    if (!otf2->failure && code > OTF2_SUCCESS)
        otf2->failure = nsp_error_create("%s", otf2->call.Error_GetDescription(code));
    return code;
}

static OTF2_FlushType flush_until_failure(void *context, OTF2_FileType type,
                                          OTF2_LocationRef location, void *caller, bool is_final)
{
    (void)type, (void)location, (void)caller, (void)is_final;
    return ((struct nsp_otf2 *)context)->failure ? OTF2_NO_FLUSH : OTF2_FLUSH;
}

/* The library flushes a writer that is refused a chunk. On its own, it would hold 128 MB first. */
static void *give_one_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location,
                            void **chunk, uint64_t size)
{
    (void)context, (void)type, (void)location;
    return *chunk ? NULL : (*chunk = nsp_resize(NULL, size, 1));
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                       bool is_final)
{
    (void)context, (void)type, (void)location, (void)is_final;
    free(*chunk);
    *chunk = NULL;
}

static struct nsp_error *fill_archive(struct nsp_otf2 *otf2)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = flush_until_failure};
    static const OTF2_MemoryCallbacks memory = {give_one_chunk, free_chunk};
    NSP_AUTO_FREE char *command = nsp_export_command(otf2->export);
    NSP_AUTO_FREE char *description = nsp_text_keep_start(command, NSP_OUTPUT_SIZE);
    otf2->call.Archive_SetFlushCallbacks(otf2->archive, &flushing, otf2);
    otf2->call.Archive_SetMemoryCallbacks(otf2->archive, &memory, NULL);
    otf2->call.Archive_SetSerialCollectiveCallbacks(otf2->archive);
    otf2->call.Archive_SetCreator(otf2->archive, "nanospan " NSP_VERSION);
    otf2->call.Archive_SetDescription(otf2->archive, description);
    NSP_TRY(nsp_otf2_write_events(otf2));
    nsp_otf2_write_definitions(otf2);
    return NULL;
}

/* When a write fails, the library frees the file's buffer of 4 MB, and would use it again to flush
 * or close. So the archive is then left open. And chunks divide that buffer evenly, so that the
 * last, which is flushed within a close, never fills it. */
static struct nsp_error *write_planned(struct nsp_otf2 *otf2, const char *folder, const char *name)
{
    /* For leak checkers. */
    static OTF2_Archive *volatile abandoned __attribute__((used, unused));
    uint64_t definition_chunk = LEAST_CHUNK;
    while (definition_chunk < CHUNK_PER_LOCATION * otf2->event_counts.count)
        definition_chunk *= 2;
    otf2->call.Error_RegisterCallback(note_failure, otf2);
    otf2->archive =
        otf2->call.Archive_Open(folder, name, OTF2_FILEMODE_WRITE, LEAST_CHUNK, definition_chunk,
                                OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    struct nsp_error *err = otf2->archive ? fill_archive(otf2) : NULL;
    if (otf2->failure)
        abandoned = otf2->archive;
    else
        otf2->call.Archive_Close(otf2->archive);
    otf2->call.Error_RegisterCallback(NULL, NULL);
    return err;
}

static struct nsp_error *write_archive(const struct nsp_export *export, const char *folder,
                                       const char *name)
{
    const struct nsp_joined *joined = nsp_summary_joined(export->trace->whole);
    if (joined && joined->job_count > 1)
        return nsp_error_create("%s holds %zu launches, and an OTF2 archive only one",
                                export->trace->path, joined->job_count);
    if (!export->trace->whole->threads.count)
        return nsp_error_create("%s has no thread, and OTF2 needs one", export->trace->path);
    struct nsp_otf2 otf2 = {.export = export};
    NSP_TRY(load(&otf2.call));
    struct nsp_error *err = nsp_otf2_plan(&otf2);
    if (!err)
        err = write_planned(&otf2, folder, name);
    free(otf2.kinds);
    free(otf2.operations);
    NSP_RELEASE(&otf2.event_counts);
    NSP_RELEASE(&otf2.rank_locations);
    nsp_map_deinit(&otf2.communicators);
    if (err || !otf2.failure) {
        nsp_error_destroy(otf2.failure);
        return err;
    }
    return nsp_error_wrap(otf2.failure, "cannot write the OTF2 archive");
}

#else

static struct nsp_error *write_archive(const struct nsp_export *export, const char *folder,
                                       const char *name)
{
    (void)export, (void)folder, (void)name;
    return nsp_error_create("this nanospan was built without OTF2 3: install libotf2-trace-dev, "
                            "and build it afresh");
}

#endif

const struct nsp_export_format nsp_export_otf2 = {.name = "otf2",
                                                  .extensions = {".otf2"},
                                                  .needs = NSP_NEED_TIMELINE,
                                                  .binary = true,
                                                  .needs_calls = true,
                                                  .write_archive = write_archive};
