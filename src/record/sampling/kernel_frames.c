#include "record/sampling/kernel_frames.h"

#include <stdio.h>

struct nsp_kernel_symbol {
    uint64_t address;
    const char *name; /* NULL if it is not code. */
};

/* NULL if it has none, or the symbols are unread. */
static const struct nsp_kernel_symbol *symbol_at(const struct nsp_kernel_frames *kernel,
                                                 uint64_t address)
{
    const struct nsp_kernel_symbol *symbols = kernel->symbols.items;
    size_t at = nsp_last_at_most(symbols, kernel->symbols.count, sizeof *symbols, address);
    return kernel->symbols.count && symbols[at].address <= address && symbols[at].name
               ? &symbols[at]
               : NULL;
}

uint32_t nsp_kernel_frame(struct nsp_kernel_frames *kernel, uint64_t address)
{
    uint32_t frame = (uint32_t)nsp_map_get(&kernel->frames, address);
    if (frame)
        return frame;
    /* These frames have no addresses in the trace, so one can serve a whole function. */
    const struct nsp_kernel_symbol *symbol = symbol_at(kernel, address);
    uint64_t start = symbol ? symbol->address : address;
    frame = (uint32_t)nsp_map_get(&kernel->frames, start);
    if (!frame) {
        frame = nsp_samples_add_frame(kernel->options->writer);
        nsp_map_put(&kernel->frames, start, frame);
        NSP_PUSH(&kernel->unnamed, start);
    }
    nsp_map_put(&kernel->frames, address, frame);
    return frame;
}

/* Of aliases, the one that was listed last comes last, and counts. */
static int by_address(const void *left, const void *right)
{
    const struct nsp_kernel_symbol *a = left, *b = right;
    return a->address != b->address ? NSP_COMPARE(a->address, b->address)
                                    : NSP_COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
}

/* Lines of `ADDRESS TYPE NAME`, and perhaps a tab and a module. Hidden addresses read as 0. */
static void read_symbols(struct nsp_kernel_frames *kernel)
{
    const char *path = kernel->options->kernel_symbols;
    FILE *file = path ? fopen(path, "re") : NULL;
    size_t room = 0;
    if (!file || getdelim(&kernel->text, &room, '\0', file) < 0) {
        free(kernel->text);
        kernel->text = nsp_strdup("");
    }
    if (file)
        fclose(file);
    bool is_sorted = true;
    for (char *rest = kernel->text, *line; (line = strsep(&rest, "\n"));) {
        uint64_t address = strtoull(line, &line, 16);
        if (!address || strnlen(line, 4) < 4)
            continue;
        line[3 + strcspn(line + 3, "\t ")] = '\0';
        is_sorted &= !kernel->symbols.count || address >= NSP_LAST(&kernel->symbols).address;
        NSP_PUSH(&kernel->symbols, {address, strchr("tTwW", line[1]) ? line + 3 : NULL});
    }
    if (!is_sorted)
        NSP_SORT(&kernel->symbols, by_address);
}

bool nsp_kernel_has_names(void)
{
    const struct nsp_resolver_options options = {.kernel_symbols = NSP_KERNEL_SYMBOLS};
    NSP_CLEANUP(nsp_kernel_frames_deinit) struct nsp_kernel_frames kernel = {.options = &options};
    read_symbols(&kernel);
    return kernel.symbols.count;
}

void nsp_kernel_frames_name(struct nsp_kernel_frames *kernel)
{
    const struct nsp_resolver_options *options = kernel->options;
    if (!kernel->unnamed.count)
        return;
    if (!kernel->text) {
        nsp_writer_lock_release(&options->lock);
        read_symbols(kernel);
        nsp_writer_lock_take(&options->lock);
        if (!kernel->symbols.count && options->kernel_symbols)
            nsp_recording_add_note(
                options->recording,
                "The kernel's functions lack names: kernel.kptr_restrict hides their addresses.");
    }
    uint32_t module = nsp_samples_module(options->writer, "[kernel]", NULL);
    NSP_EACH (address, &kernel->unnamed) {
        const struct nsp_kernel_symbol *symbol = symbol_at(kernel, *address);
        /* With no address, since a trace that is passed on should not give away where it lies. */
        nsp_samples_describe(
            options->writer, (uint32_t)nsp_map_get(&kernel->frames, *address),
            &(struct nsp_frame_description){
                .kind = NSP_FRAME_KERNEL,
                .module = module,
                .levels = &(struct nsp_frame_level){.symbol = symbol ? symbol->name : NULL},
                .level_count = symbol != NULL});
    }
    kernel->unnamed.count = 0;
}

void nsp_kernel_frames_deinit(struct nsp_kernel_frames *kernel)
{
    nsp_map_deinit(&kernel->frames);
    NSP_RELEASE(&kernel->unnamed);
    NSP_RELEASE(&kernel->symbols);
    free(kernel->text);
}
