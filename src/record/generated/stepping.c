#include "record/generated/stepping.h"

#include "base/memory.h"
#include "unwind/table.h"

#define PROLOGUE "\x55\x48\x89\xe5" /* push rbp; mov rbp, rsp */
#define JS_PROLOGUE PROLOGUE "\x56" /* and push rsi, the context */
#define ENDBR_SIZE 4
#define LARGEST_FRAME_MARKER 0xff

enum {
    RETURN = 0xc3,
    RETURN_AND_POP = 0xc2,
};

/* With the caller's rbp on top of the stack, and the return address above it. */
static enum nsp_unwound by_saved_frame_pointer(struct nsp_unwind_cursor *cursor)
{
    uint64_t saved = 0;
    if (!nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RSP], &saved))
        return NSP_STEP_STUCK;
    nsp_unwind_set(cursor, NSP_DWARF_RBP, saved);
    return nsp_unwind_by_depth(cursor, 8);
}

/* A perf map has no code, but CPython's two trampolines differ in size. Either may start with
 * endbr64.
 *
 *     11 bytes    sub rsp, 8; call rcx; add rsp, 8; ret
 *      8 bytes    push rbp; mov rbp, rsp; call rcx; pop rbp; ret */
static enum nsp_unwound out_of_python(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor)
{
    uint32_t size = hit.code->size;
    bool pushes = size == 8 || size == 8 + ENDBR_SIZE;
    if (!pushes && size != 11 && size != 11 + ENDBR_SIZE)
        return NSP_STEP_UNKNOWN;
    if (hit.offset <= size - (pushes ? 8U : 11U) || hit.offset == size - 1)
        return nsp_unwind_by_depth(cursor, 0);
    return pushes ? by_saved_frame_pointer(cursor) : nsp_unwind_by_depth(cursor, 8);
}

static enum nsp_unwound by_eh_frame(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor)
{
    const struct nsp_jit_code *code = hit.code;
    uint64_t address = nsp_unwind_address(cursor);
    struct nsp_unwind_table *table =
        nsp_unwind_table_over(nsp_reader_over(code->eh_frame, code->eh_frame_size),
                              address - hit.offset + code->eh_frame_offset);
    struct nsp_unwind_rule rule = nsp_unwind_table_rule(table, address);
    enum nsp_unwound step = nsp_unwind_by_rule(cursor, &rule);
    nsp_unwind_table_destroy(table);
    return step;
}

static bool has_before(struct nsp_jit_hit hit, const char *bytes)
{
    return memmem(hit.code->bytes, hit.offset, bytes, strlen(bytes));
}

/* V8's bytecode handlers and stubs set up a frame only on the paths that need one, and then put a
 * small number below the frame pointer. A JavaScript function has its context there. */
static bool is_v8_stub_without_frame(struct nsp_jit_hit hit, const struct nsp_unwind_cursor *cursor)
{
    const char *name = hit.code->function.name;
    uint64_t marker = 0;
    return (nsp_starts_with(name, "BytecodeHandler:") || nsp_starts_with(name, "Builtin:")) &&
           !has_before(hit, JS_PROLOGUE) &&
           memcmp(hit.code->bytes, PROLOGUE, NSP_MIN(hit.code->size, 4)) != 0 &&
           nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RBP] - 8, &marker) &&
           marker > LARGEST_FRAME_MARKER;
}

/* Where the frame pointer is still the caller's, or is so again, following it would skip the
 * caller. */
static enum nsp_unwound out_of_leaf(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor,
                                    struct nsp_code_test test)
{
    const uint8_t *at = hit.code->bytes + hit.offset;
    size_t left = hit.code->size - hit.offset;
    if (hit.offset && left >= 3 && !memcmp(at - 1, PROLOGUE, 4))
        return by_saved_frame_pointer(cursor);
    uint64_t top = 0;
    bool has_no_frame = *at == RETURN || *at == RETURN_AND_POP ||
                        (left >= 4 && !memcmp(at, PROLOGUE, 4)) || !has_before(hit, PROLOGUE) ||
                        is_v8_stub_without_frame(hit, cursor);
    return has_no_frame && nsp_unwind_read(cursor, cursor->registers[NSP_DWARF_RSP], &top) &&
                   test.is_code(test.context, top - 1)
               ? nsp_unwind_by_depth(cursor, 0)
               : NSP_STEP_UNKNOWN;
}

enum nsp_unwound nsp_jit_step(struct nsp_jit_hit hit, struct nsp_unwind_cursor *cursor,
                              struct nsp_code_test test)
{
    const struct nsp_jit_code *code = hit.code;
    enum nsp_unwound step =
        code->kind == NSP_JIT_PYTHON ? out_of_python(hit, cursor) : NSP_STEP_UNKNOWN;
    /* V8's own rules leave out how a call's arguments are popped, and its frames are all chained.
     */
    if (step == NSP_STEP_UNKNOWN && code->eh_frame && code->kind != NSP_JIT_JS_OPTIMIZED)
        step = by_eh_frame(hit, cursor);
    if (step == NSP_STEP_UNKNOWN && code->bytes && !cursor->is_return)
        step = out_of_leaf(hit, cursor, test);
    return step;
}
