#include "import/import.h"

#include <ctype.h>
#include <math.h>
#include <sys/stat.h>

#include "base/file_identity.h"
#include "import/finishing.h"
#include "import/perf_sampled.h"
#include "import/pt_threads.h"
#include "record/code_names.h"
#include "text/text.h"
#include "text/units.h"

/* The caller frees it. */
static char *find_source(const char *path)
{
    static const char *const names[] = {"trace.json", "perf.data", "data" /* perf's --kcore */};
    for (size_t i = 0; i < NSP_LENGTH(names); i++) {
        char *inside = nsp_format("%s/%s", path, names[i]);
        if (*path && !access(inside, F_OK))
            return inside;
        free(inside);
    }
    return nsp_strdup(path);
}

static bool seems_json(const char *path, struct nsp_reader contents)
{
    const char *extension = strrchr(path, '.');
    if (extension && !strcasecmp(extension, ".json"))
        return true;
    size_t at = 0; /* Past white space and a byte order mark. */
    while (at < contents.size &&
           (isspace(contents.data[at]) || (at < 3 && contents.data[at] > 0x7f)))
        at++;
    return at < contents.size && contents.data[at] == '{';
}

static struct nsp_error *read_source(struct nsp_pt_source *source, const char *path,
                                     struct nsp_reader contents)
{
    if (!nsp_is_perf_file(contents) && !seems_json(path, contents))
        return nsp_error_create("%s is neither a perf.data file nor the trace.json of a bundle",
                                path);
    struct nsp_error *err = nsp_is_perf_file(contents) ? nsp_pt_read_perf(source, contents)
                                                       : nsp_pt_read_bundle(source, path, contents);
    return err ? nsp_error_wrap(err, "%s", path) : NULL;
}

static struct nsp_error *create_recording(struct nsp_pt_source *source, const char *path,
                                          const char *output, struct nsp_recording **out)
{
    const struct nsp_tsc_conversion *conversion = &source->conversion;
    double step_ns = conversion->mult ? ldexp(conversion->mult, -(int)conversion->shift) : 1;
    return nsp_import_begin(output, path, (const char *const *)source->command.items,
                            source->command.count, step_ns, out);
}

static void add_warnings(const struct nsp_pt_decoding *decoding, struct nsp_pt_source *source,
                         struct nsp_import_result *result)
{
    struct nsp_strings *warnings = &result->warnings;
    NSP_ABSORB(warnings, &source->warnings);
    NSP_EACH (binary, &source->machine.binaries.all)
        if ((*binary)->why_missing)
            NSP_PUSH(warnings, nsp_format("the code of %s is missing, and leaves gaps: %s",
                                          (*binary)->path, (*binary)->why_missing));
    if (decoding->runs.met_kernel && !source->is_bundle)
        NSP_PUSH(warnings, nsp_strdup("the kernel's code is not read, and leaves gaps; "
                                      "intel_pt//u records programs alone"));
    if (result->unowned)
        NSP_PUSH(warnings,
                 nsp_format("%s stretch%s of trace left out: no context switch says which "
                            "thread was running",
                            nsp_format_count(result->unowned).text,
                            result->unowned == 1 ? "" : "es"));
    if (result->unreadable)
        NSP_PUSH(warnings,
                 nsp_format("%s stream%s left out: no synchronisation packet starts the data",
                            nsp_format_count(result->unreadable).text,
                            nsp_plural(result->unreadable)));
    if (!result->instructions)
        NSP_PUSH(warnings, nsp_strdup("no instruction could be decoded"));
    if (decoding->has_unused_times)
        NSP_PUSH(warnings,
                 nsp_strdup("timestamps left out: the trace does not give the TSC's rate"));
}

struct nsp_error *nsp_import(const struct nsp_import_options *options,
                             struct nsp_import_result *result)
{
    NSP_AUTO_FREE char *path = find_source(options->source);
    if (nsp_paths_meet(path, options->output))
        return nsp_error_create("%s is both the source and the output", path);
    NSP_CLEANUP(nsp_pt_source_deinit)
    struct nsp_pt_source source = {.machine.binaries.root = options->root};
    struct nsp_reader contents;
    NSP_TRY(nsp_inputs_map(&source.inputs, path, &contents));
    if (nsp_perf_is_sampled(contents))
        return nsp_import_samples(options, path, contents, result);
    NSP_TRY(read_source(&source, path, contents));
    if (options->event)
        return nsp_error_create("%s is Intel PT, and --event is for samples", path);

    struct nsp_pt_decoding decoding = {
        .source = &source, .config = source.config, .runs.machine = &source.machine};
    NSP_TRY(nsp_ipt_load(&decoding.ipt));
    decoding.config.size = sizeof decoding.config;
    decoding.ipt.cpu_errata(&decoding.config.errata, &decoding.config.cpu); /* Unknown: none. */
    NSP_TRY(create_recording(&source, path, options->output, &decoding.runs.recording));
    nsp_pt_decode_threads(&decoding, &source, options->progress, result);
    nsp_pt_runs_deinit(&decoding.runs);
    NSP_EACH (binary, &source.machine.binaries.all)
        if ((*binary)->module)
            nsp_name_code(decoding.runs.recording, (*binary)->module - 1, (*binary)->elf);
    add_warnings(&decoding, &source, result);
    return nsp_import_finish(decoding.runs.recording, result);
}
