#include "instrument/program.h"

#include "instrument/options.h"

struct nsp_listed_function {
    struct nsp_program_function info;
    const struct nsp_inspected_module *module;
    const struct nsp_inspected_function *inspected;
    struct NSP_VECTOR(struct nsp_program_call) sites;
    bool has_sites;
};

/* Of the file at `path`, or if that is NULL, of the process. */
static struct nsp_error *open_program(const char *path, pid_t pid, struct nsp_options *options,
                                      struct nsp_program **out)
{
    struct nsp_program *program = nsp_alloc(1, sizeof *program);
    if (!options)
        options = program->defaults = nsp_options_create();
    struct nsp_error *err = path ? nsp_inspect_file(path, &options->record, &program->inspection)
                                 : nsp_inspect_process(pid, &options->record, &program->inspection);
    if (err)
        nsp_program_close(program);
    else
        *out = program;
    return err;
}

struct nsp_error *nsp_program_open(const char *path, struct nsp_options *options,
                                   struct nsp_program **out)
{
    return open_program(path, 0, options, out);
}

struct nsp_error *nsp_program_open_process(pid_t pid, struct nsp_options *options,
                                           struct nsp_program **out)
{
    return open_program(NULL, pid, options, out);
}

void nsp_program_close(struct nsp_program *program)
{
    if (!program)
        return;
    NSP_EACH (function, &program->functions)
        NSP_RELEASE(&function->sites);
    NSP_RELEASE(&program->functions);
    nsp_strings_release(&program->names);
    nsp_anatomy_deinit(&program->anatomy);
    nsp_inspection_destroy(program->inspection);
    nsp_options_destroy(program->defaults);
    free(program);
}

static void list_functions(struct nsp_program *program)
{
    NSP_EACH (module, &program->inspection->modules)
        NSP_EACH (function, &module->functions)
            NSP_PUSH(&program->functions, {.info = {.name = function->name,
                                                    .typed_name = function->typed_name,
                                                    .symbol = function->mangled_name,
                                                    .module = module->path,
                                                    .file = function->file ? function->file : "",
                                                    .line = function->line,
                                                    .blocks = function->blocks,
                                                    .address = function->address,
                                                    .size = function->size,
                                                    .refusal = function->reason,
                                                    .shared = module->shared},
                                           .module = module,
                                           .inspected = function});
}

const struct nsp_program_function *nsp_program_function(struct nsp_program *program, size_t number)
{
    if (!program->functions.count)
        list_functions(program);
    return number < program->functions.count ? &program->functions.items[number].info : NULL;
}

static const char *keep(struct nsp_program *program, const char *name)
{
    if (!name)
        return NULL;
    NSP_PUSH(&program->names, nsp_strdup(name));
    return NSP_LAST(&program->names);
}

static void list_sites(struct nsp_program *program, struct nsp_listed_function *function)
{
    nsp_anatomy_load(&program->anatomy, function->module, function->inspected, NSP_ANATOMY_CALLS);
    NSP_EACH (call, &program->anatomy.calls)
        NSP_PUSH(&function->sites, {.address = call->address,
                                    .name = keep(program, call->name),
                                    .symbol = keep(program, call->mangled_name),
                                    .file = call->source.file ? call->source.file : "",
                                    .line = call->source.first,
                                    .is_jump = call->is_jump});
    function->has_sites = true;
}

const struct nsp_program_call *nsp_program_call(struct nsp_program *program, size_t function,
                                                size_t number)
{
    if (!nsp_program_function(program, function))
        return NULL;
    struct nsp_listed_function *listed = &program->functions.items[function];
    if (!listed->has_sites)
        list_sites(program, listed);
    return number < listed->sites.count ? &listed->sites.items[number] : NULL;
}
