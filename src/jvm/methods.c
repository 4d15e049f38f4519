#include "jvm/methods.h"

#include "jvm/names.h"

#define HAS_LINES 1
#define LONG_PAIR 0xff
#define LONGEST_LINE_TABLE (1 << 20)

static char *read_symbol(const struct nsp_jvm_layout *layout, uint64_t address)
{
    enum {
        USUAL = 128
    };
    struct nsp_jvm_copy head;
    ssize_t got = pread(layout->memory, head.bytes, layout->symbol.text + USUAL, (off_t)address);
    if (got < layout->symbol.text)
        return NULL;
    size_t length = nsp_jvm_field(&head, layout->symbol.length, 2);
    char *text = nsp_alloc(length + 1, 1);
    if (layout->symbol.text + length <= (size_t)got)
        memcpy(text, head.bytes + layout->symbol.text, length);
    else
        nsp_jvm_copy(layout->memory, address + layout->symbol.text, text, length);
    /* No name is empty or holds a zero, so this is something else. */
    if (length && strlen(text) == length)
        return text;
    free(text);
    return NULL;
}

static char *read_constant(const struct nsp_jvm_layout *layout, uint64_t pool, uint64_t index)
{
    uint64_t slot = pool + layout->pool.size + index * sizeof(uint64_t);
    return index ? read_symbol(layout, nsp_jvm_peek(layout->memory, slot, 8)) : NULL;
}

static uint32_t read_difference(struct nsp_reader *reader, bool avoids_zero)
{
    uint32_t number = nsp_jvm_read_number(reader, avoids_zero);
    return number >> 1 ^ -(number & 1);
}

/* They follow the bytecodes, as pairs of differences. */
static void read_lines(const struct nsp_jvm_layout *layout, struct nsp_jvm_method *method,
                       uint64_t end)
{
    size_t size = end - method->bytecodes.end;
    if (size > LONGEST_LINE_TABLE)
        return;
    NSP_AUTO_FREE uint8_t *bytes = nsp_alloc(size, 1);
    if (!nsp_jvm_copy(layout->memory, method->bytecodes.end, bytes, size))
        return;
    struct nsp_reader reader = nsp_reader_over(bytes, size);
    struct nsp_jvm_line at = {0};
    for (uint32_t pair; (pair = (uint32_t)nsp_read_fixed(&reader, 1));) {
        bool is_long = pair == LONG_PAIR;
        at.bytecode += is_long ? read_difference(&reader, layout->numbers_avoid_zero) : pair >> 3;
        at.line += is_long ? read_difference(&reader, layout->numbers_avoid_zero) : pair & 7;
        NSP_PUSH(&method->lines, at);
    }
    method->first_line = nsp_jvm_method_line(method, 0);
}

static struct nsp_jvm_method *read_method(const struct nsp_jvm_layout *layout, uint64_t address)
{
    int memory = layout->memory;
    uint64_t part_at = nsp_jvm_peek(memory, address + layout->method.constant_part, 8);
    struct nsp_jvm_copy part, pool;
    if (!nsp_jvm_copy(memory, part_at, part.bytes, layout->constant_part.size))
        return NULL;
    uint64_t pool_at = nsp_jvm_field(&part, layout->constant_part.pool, 8);
    if (!nsp_jvm_copy(memory, pool_at, pool.bytes, layout->pool.size))
        return NULL;
    uint64_t holder = nsp_jvm_field(&pool, layout->pool.holder, 8);
    uint64_t holder_name = nsp_jvm_peek(memory, holder + layout->klass.name, 8);
    NSP_AUTO_FREE char *class_name = read_symbol(layout, holder_name);
    NSP_AUTO_FREE char *name =
        read_constant(layout, pool_at, nsp_jvm_field(&part, layout->constant_part.name, 2));
    if (!class_name || !name)
        return NULL;
    NSP_AUTO_FREE char *source =
        read_constant(layout, pool_at,
                      layout->pool.source ? nsp_jvm_field(&pool, layout->pool.source, 2)
                                          : nsp_jvm_peek(memory, holder + layout->klass.source, 2));

    uint64_t start = part_at + layout->constant_part.size;
    struct nsp_jvm_method method = {
        .name = nsp_java_method_name(class_name, name),
        .file = source ? nsp_java_file_name(class_name, source) : NULL,
        .bytecodes = {start, start + nsp_jvm_field(&part, layout->constant_part.code_size, 2)},
        .address = address,
        .constant_part = part_at,
        .holder = holder,
        .holder_name = holder_name,
    };
    if (!method.name)
        nsp_out_of_memory();
    if (nsp_jvm_field(&part, layout->constant_part.flags, 1) & HAS_LINES)
        read_lines(layout, &method,
                   part_at + nsp_jvm_field(&part, layout->constant_part.words, 4) * 8);
    return nsp_duplicate(&method, sizeof method);
}

/* Once the process has ended, what is known is all there is. */
static bool has_changed(int memory, uint64_t address, uint64_t expected)
{
    uint64_t word = 0;
    ssize_t got = pread(memory, &word, sizeof word, (off_t)address);
    return got && word != expected;
}

struct nsp_jvm_method *nsp_jvm_method_at(struct nsp_jvm_methods *methods,
                                         const struct nsp_jvm_layout *layout, uint64_t address,
                                         uint64_t round)
{
    struct nsp_jvm_method *method = nsp_map_get_pointer(&methods->by_address, address);
    if (method && !nsp_jvm_check_is_due(&method->checks, round))
        return method;
    if (method && !method->is_gone)
        method->is_gone =
            has_changed(layout->memory, address + layout->method.constant_part,
                        method->constant_part) ||
            has_changed(layout->memory, method->holder + layout->klass.name, method->holder_name);
    if (!method || method->is_gone) {
        bool is_doubtful = method && nsp_jvm_was_in_use(&method->checks, round);
        method = address % 8 ? NULL : read_method(layout, address);
        if (!method)
            return NULL;
        method->doubtful_in = is_doubtful ? round : 0;
        nsp_map_put(&methods->by_address, address, (uintptr_t)method);
        NSP_PUSH(&methods->all, method);
    }
    nsp_jvm_check_passed(&method->checks, round);
    return method;
}

uint32_t nsp_jvm_method_line(const struct nsp_jvm_method *method, int32_t bytecode)
{
    struct nsp_jvm_line best = {0};
    NSP_EACH (line, &method->lines)
        if (line->bytecode <= (uint32_t)NSP_MAX(bytecode, 0) &&
            (!best.line || line->bytecode > best.bytecode))
            best = *line;
    return best.line;
}

void nsp_jvm_methods_deinit(struct nsp_jvm_methods *methods)
{
    NSP_EACH (method, &methods->all) {
        free((*method)->name);
        free((*method)->file);
        NSP_RELEASE(&(*method)->lines);
        free(*method);
    }
    NSP_RELEASE(&methods->all);
    nsp_map_deinit(&methods->by_address);
}
