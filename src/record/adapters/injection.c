/* Has a process open an adapter. The loader cannot be entered while it gives notice of a file, but
 * it can from a constructor: so a stub takes the place of the runtime's first, and goes on to it.
 */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>

#include "binary/dynamic_symbols.h"
#include "binary/exports.h"
#include "process/memory.h"
#include "record/adapters/adapters.h"

static bool has_arrived(const struct nsp_target *target, const struct nsp_rt_region *region)
{
    NSP_EACH (arrival, &target->arrivals)
        if (arrival->module == region->module && arrival->bias == region->bias)
            return true;
    return false;
}

static const struct nsp_rt_region *find_libc(const struct nsp_target *target)
{
    NSP_EACH (region, &target->regions) {
        const struct nsp_module *module = nsp_region_module(target, region);
        if (module && nsp_listed("libc.so* libc-[0-9]*.so", basename(module->elf->path)))
            return region;
    }
    return NULL;
}

static uint64_t find_dlopen(const struct nsp_target *target, const struct nsp_rt_region *libc)
{
    NSP_CLEANUP(nsp_exports_deinit) struct nsp_exports exports;
    nsp_exports_init(&exports, nsp_region_module(target, libc)->elf);
    const struct nsp_symbol *symbol = nsp_exports_find(&exports, "dlopen", "");
    return symbol ? libc->bias + symbol->address : 0;
}

/* Keeps a constructor's three arguments, which also aligns the stack. */
static void write_stub(struct nsp_code *code, uint64_t open, uint64_t constructor, const char *path)
{
    NSP_EMIT(code, 0x57, 0x56, 0x52); /* push %rdi; push %rsi; push %rdx */
    uint32_t field = nsp_emit_lea_rax(code);
    NSP_EMIT(code, 0x48, 0x89, 0xc7);                      /* mov %rax, %rdi */
    NSP_EMIT(code, 0xbe, RTLD_LAZY | RTLD_LOCAL, 0, 0, 0); /* mov $, %esi */
    NSP_EMIT(code, 0x48, 0xb8);                            /* movabs $, %rax */
    nsp_put_fixed(&code->bytes, open, sizeof open);
    NSP_EMIT(code, 0xff, 0xd0);       /* call *%rax */
    NSP_EMIT(code, 0x5a, 0x5e, 0x5f); /* pop %rdx; pop %rsi; pop %rdi */
    NSP_EMIT(code, 0x48, 0xb8);       /* movabs $, %rax */
    nsp_put_fixed(&code->bytes, constructor, sizeof constructor);
    NSP_EMIT(code, 0xff, 0xe0); /* jmp *%rax */
    nsp_code_aim(code, field, nsp_code_size(code));
    nsp_put_string(&code->bytes, path);
}

/* A library may not be relocated yet, but its DT_INIT needs no relocation. A program is by now, and
 * older start-up code ignores its DT_INIT. */
static struct nsp_error *inject(struct nsp_target *target, const struct nsp_rt_region *region,
                                uint64_t open, const char *path)
{
    const struct nsp_elf *elf = nsp_region_module(target, region)->elf;
    struct nsp_range array = {0};
    bool is_program = elf->debug_slot;
    if (is_program)
        nsp_elf_section(elf, ".init_array", &array);
    uint64_t word = array.end > array.start ? array.start : nsp_dynamic_entry(elf, DT_INIT);
    uint64_t base = word == array.start ? 0 : region->bias, constructor = 0, stub = 0;
    if (!open)
        return nsp_error_create("it needs glibc 2.34 or later");
    if (!word)
        return nsp_error_create("%s has no constructor to do that from", elf->path);
    NSP_TRY(nsp_memory_read(target->memory, region->bias + word, &constructor, sizeof constructor));
    NSP_CLEANUP(nsp_code_deinit) struct nsp_code code = {0};
    write_stub(&code, open, base + constructor, path);
    uint64_t size = (code.bytes.count + NSP_PAGE - 1) & -(uint64_t)NSP_PAGE;
    NSP_TRY(nsp_target_map_code(target, elf, region->bias, size, &stub));
    NSP_TRY(nsp_memory_write(target->memory, stub, code.bytes.items, code.bytes.count));
    stub -= base;
    return nsp_memory_write(target->memory, region->bias + word, &stub, sizeof stub);
}

/* A bit for each runtime whose adapter the process has. */
static uint32_t adapted_runtimes(const struct nsp_target *target)
{
    uint32_t adapted = 0;
    NSP_EACH (region, &target->regions) {
        const struct nsp_module *module = nsp_region_module(target, region);
        if (module && module->runtimes && module->runtimes->is_adapter)
            adapted |= 1U << module->runtimes->adapted;
    }
    return adapted;
}

void nsp_adapters_inject(struct nsp_target *target)
{
    struct nsp_session *session = target->session;
    const struct nsp_rt_region *libc = session->adapters ? find_libc(target) : NULL;
    if (!libc)
        return;
    uint32_t adapted = adapted_runtimes(target);
    NSP_EACH (region, &target->regions) {
        const struct nsp_module *module = nsp_region_module(target, region);
        /* A program arrives before its libraries. */
        if (!module || !module->runtimes ||
            !(has_arrived(target, region) || has_arrived(target, libc)))
            continue;
        for (size_t i = 0; i < nsp_runtime_count; i++) {
            struct nsp_adapter *adapter = &session->adapters[i];
            if (!((module->runtimes->provided & ~adapted) >> i & 1) || !adapter->path)
                continue;
            struct nsp_error *err =
                inject(target, region, find_dlopen(target, libc), adapter->path);
            if (err && err->code != ESRCH)
                nsp_session_note(session, "cannot load the adapter for %s: %s",
                                 nsp_runtimes[i].title, err->message);
            adapter->is_awaited |= !err;
            nsp_error_destroy(err);
        }
    }
}
