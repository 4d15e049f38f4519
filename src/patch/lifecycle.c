#include "patch/lifecycle.h"

#include <sys/syscall.h>

#include "patch/window.h"

const struct nsp_named_hook nsp_named_hooks[NSP_NAMED_HOOKS] = {
    {"_dl_debug_state", NSP_AT_LOADER},
    {"_Unwind_Find_FDE", NSP_AT_FIND_FDE},
    {"swapcontext", NSP_AT_SWITCH},
    {"setcontext", NSP_AT_SWITCH}};

static bool is_followed_number(int64_t number, bool has_cache)
{
    static const int64_t for_cache[] = {SYS_rseq,     SYS_mmap,          SYS_munmap,
                                        SYS_mprotect, SYS_pkey_mprotect, SYS_mremap};
    static const int64_t followed[] = {
        SYS_execve,     SYS_execveat,    SYS_fork,        SYS_vfork, SYS_clone,
        SYS_clone3,     SYS_exit,        SYS_exit_group,  SYS_prctl, SYS_seccomp,
        SYS_arch_prctl, SYS_userfaultfd, SYS_rt_sigaction};
    for (size_t i = 0; i < NSP_LENGTH(followed); i++)
        if (number == followed[i])
            return true;
    for (size_t i = 0; has_cache && i < NSP_LENGTH(for_cache); i++)
        if (number == for_cache[i])
            return true;
    return false;
}

/* Whether the bytes before `address` look like a move of such a number to some register, or like
 * syscall(2) taking its number from its first argument. */
static bool may_be_followed(const struct nsp_function *function, uint64_t address, bool has_cache)
{
    enum {
        LOOK_BACK = 96
    };
    size_t end = address - function->start;
    for (size_t at = end - NSP_MIN(end, LOOK_BACK); at + 2 <= end; at++) {
        const uint8_t *code = function->code + at;
        bool moves_constant =
            (code[0] & 0xf8) == 0xb8 || (at && code[-1] == 0xc7 && code[0] >= 0xc0);
        if (moves_constant && at + 5 <= end &&
            is_followed_number(nsp_insn_field(code + 1, 4), has_cache))
            return true;
        if (code[0] == 0xb0 && is_followed_number(code[1], has_cache)) /* mov $number, %al */
            return true;
        if (at <= 4 && memcmp(code, "\x48\x89\xf8", 3) == 0) /* mov %rdi, %rax */
            return true;
    }
    return false;
}

bool nsp_syscall_is_followed(const struct nsp_functions *functions,
                             const struct nsp_syscall_site *site, bool has_cache)
{
    if (site->number >= 0)
        return is_followed_number(site->number, has_cache);
    uint32_t index = nsp_functions_find(functions, site->address);
    if (index == NSP_NO_FUNCTION)
        return false;
    const struct nsp_function *function = &functions->items[index];
    return may_be_followed(function, site->address, has_cache) ||
           (function->name_count && strcmp(function->names->name, "syscall") == 0);
}

static void flag(const struct nsp_functions *functions, uint32_t index, bool *found)
{
    enum {
        NEAR = 256 /* Such neighbours may branch into it, or lend it room. */
    };
    if (index == NSP_NO_FUNCTION)
        return;
    const struct nsp_function *function = &functions->items[index];
    for (size_t i = index + 1; i-- > 0 && functions->items[i].end + NEAR > function->start;)
        found[i] = true;
    for (size_t i = index; i < functions->count && functions->items[i].start < function->end + NEAR;
         i++)
        found[i] = true;
}

void nsp_lifecycle_find_functions(const struct nsp_functions *functions, bool has_cache,
                                  bool *found)
{
    for (size_t i = 0; i <= NSP_NAMED_HOOKS; i++) {
        const char *name = i < NSP_NAMED_HOOKS ? nsp_named_hooks[i].name : "syscall";
        flag(functions, nsp_functions_find(functions, nsp_functions_symbol(functions, name)),
             found);
    }
    for (uint32_t i = 0; i < functions->count; i++) {
        const struct nsp_function *function = &functions->items[i];
        const uint8_t *end = function->code + (function->limit - function->start);
        for (const uint8_t *at = function->code; (at = memchr(at, 0x05, (size_t)(end - at))); at++)
            if (at > function->code && at[-1] == 0x0f &&
                may_be_followed(function, function->start + (uint64_t)(at - 1 - function->code),
                                has_cache)) {
                flag(functions, i, found);
                break;
            }
    }
}
