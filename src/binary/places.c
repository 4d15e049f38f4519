#include "binary/places.h"

#include "x86/prologue.h"

enum {
    EIGHTBYTE = 8,
    VECTOR_REGISTERS = 8,
    FARTHEST_ARGUMENT = 1 << 20,
};

static const uint8_t integer_registers[] = {NSP_DWARF_RDI, NSP_DWARF_RSI, NSP_DWARF_RDX,
                                            NSP_DWARF_RCX, NSP_DWARF_R8,  NSP_DWARF_R9};

unsigned nsp_register_rank(uint64_t number)
{
    for (unsigned i = 0; i < NSP_LENGTH(integer_registers); i++)
        if (number == integer_registers[i])
            return i + 1;
    return number - NSP_DWARF_XMM0 < VECTOR_REGISTERS ? (unsigned)(number - NSP_DWARF_XMM0) + 1 : 0;
}

static struct nsp_place in_register(uint64_t number)
{
    return (struct nsp_place){.kind = NSP_IN_REGISTER, .operand = number};
}

/* `offset` counts from the first argument on the stack. */
static struct nsp_location on_stack(uint64_t offset)
{
    if (offset >= FARTHEST_ARGUMENT)
        return (struct nsp_location){0};
    offset += EIGHTBYTE;
    return (struct nsp_location){{{.kind = NSP_ON_STACK, .operand = offset},
                                  {.kind = NSP_ON_STACK, .operand = offset + EIGHTBYTE}}};
}

struct nsp_location nsp_allocate_result(struct nsp_allocation *allocation,
                                        struct nsp_passing passing)
{
    allocation->lost |= passing.manner == NSP_PASSED_SOMEHOW;
    allocation->integers +=
        passing.manner == NSP_PASSED_IN_MEMORY || passing.manner == NSP_PASSED_BY_REFERENCE;
    if (passing.manner == NSP_PASSED_AS_X87)
        return (struct nsp_location){{in_register(NSP_DWARF_ST0)}};
    if (passing.manner != NSP_PASSED_IN_REGISTERS)
        return (struct nsp_location){0};
    /* Only scalars are read, and their eightbytes are of one class. */
    return passing.classes[0] == NSP_CLASS_SSE
               ? (struct nsp_location){{in_register(NSP_DWARF_XMM0)}}
               : (struct nsp_location){{in_register(NSP_DWARF_RAX), in_register(NSP_DWARF_RDX)}};
}

/* False, with none taken, if there are too few left. */
static bool take_registers(struct nsp_allocation *allocation, const uint8_t classes[2],
                           struct nsp_location *location)
{
    struct nsp_allocation after = *allocation;
    for (size_t i = 0; i < 2; i++) {
        if (classes[i] == NSP_CLASS_INTEGER) {
            if (after.integers == NSP_LENGTH(integer_registers))
                return false;
            location->parts[i] = in_register(integer_registers[after.integers++]);
        } else if (classes[i] == NSP_CLASS_SSE) {
            if (after.vectors == VECTOR_REGISTERS)
                return false;
            location->parts[i] = in_register(NSP_DWARF_XMM0 + after.vectors++);
        }
    }
    *allocation = after;
    return true;
}

struct nsp_location nsp_allocate_parameter(struct nsp_allocation *allocation,
                                           struct nsp_passing passing)
{
    if (passing.manner == NSP_PASSED_BY_REFERENCE)
        passing = (struct nsp_passing){
            NSP_PASSED_IN_REGISTERS, {NSP_CLASS_INTEGER}, EIGHTBYTE, EIGHTBYTE};
    allocation->lost |= passing.manner == NSP_PASSED_SOMEHOW;
    struct nsp_location location = {0};
    bool fits_registers = passing.manner == NSP_PASSED_IN_REGISTERS;
    if (allocation->lost ||
        (fits_registers && take_registers(allocation, passing.classes, &location)))
        return location;
    allocation->lost = allocation->splits_int128 && fits_registers &&
                       passing.alignment > EIGHTBYTE && passing.classes[0] == NSP_CLASS_INTEGER;
    uint64_t offset = (allocation->stack + passing.alignment - 1) & -passing.alignment;
    allocation->stack = offset + passing.size;
    return allocation->lost ? (struct nsp_location){0} : on_stack(offset);
}

static bool is_between(unsigned atom, unsigned first, unsigned last)
{
    return atom >= first && atom <= last;
}

static struct nsp_place constant(uint64_t value)
{
    return (struct nsp_place){.kind = NSP_CONSTANT, .operand = value};
}

/* Whether these operations only drop upper bits, as LLVM's do to make a bool of a register. */
static bool only_narrow(const Dwarf_Op *op, const Dwarf_Op *end)
{
    for (; op < end; op++)
        if (op + 1 < end && op[1].atom == DW_OP_and && op->atom == DW_OP_constu &&
            op->number >= UINT8_MAX && !(op->number & (op->number + 1)))
            op++;
        else if (op->atom != DW_OP_convert && op->atom != DW_OP_GNU_convert)
            return false;
    return true;
}

static struct nsp_place read_place(const Dwarf_Op *ops, size_t count, bool is_bool)
{
    unsigned atom = ops->atom;
    uint64_t number = UINT64_MAX;
    bool is_value = count > 1 && ops[count - 1].atom == DW_OP_stack_value;
    if (count == 1 && is_between(atom, DW_OP_reg0, DW_OP_reg31))
        number = atom - DW_OP_reg0;
    else if (is_bool && is_value && is_between(atom, DW_OP_breg0, DW_OP_breg15) && !ops->number &&
             only_narrow(ops + 1, ops + count - 1))
        number = atom - DW_OP_breg0;
    else if (is_value && count == 2 && is_between(atom, DW_OP_lit0, DW_OP_lit31))
        return constant(atom - DW_OP_lit0);
    else if (is_value && count == 2 && is_between(atom, DW_OP_const1u, DW_OP_consts))
        return constant(ops->number);
    return nsp_register_rank(number) ? in_register(number) : (struct nsp_place){0};
}

/* Its operation, if the attribute is an expression with just one; else NULL. */
static const Dwarf_Op *sole_operation(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    return !dwarf_getlocation(dwarf_attr(die, name, &attribute), &ops, &count) && count == 1 ? ops
                                                                                             : NULL;
}

/* A slot above the return address holds its argument even before the frame is set up. */
static struct nsp_location read_frame_slot(Dwarf_Die *function, uint64_t offset)
{
    const Dwarf_Op *base = sole_operation(function, DW_AT_frame_base);
    if (base && base->atom == DW_OP_call_frame_cfa)
        return on_stack(offset);
    if (base && base->atom == DW_OP_reg6) /* rbp, which points to its own saved value. */
        return on_stack(offset - (uint64_t)2 * EIGHTBYTE);
    return (struct nsp_location){0};
}

/* gcc 12 gives the halves of an __int128 in rdi and rsi the wrong way round. */
static struct nsp_location read_pair(const Dwarf_Op ops[4])
{
    struct nsp_location pair = {{read_place(&ops[0], 1, false), read_place(&ops[2], 1, false)}};
    bool halves = ops[1].number == EIGHTBYTE && ops[3].atom == DW_OP_piece;
    return halves && pair.parts[0].kind &&
                   nsp_register_rank(pair.parts[0].operand) + 1 ==
                       nsp_register_rank(pair.parts[1].operand)
               ? pair
               : (struct nsp_location){0};
}

static struct nsp_location read_constant(Dwarf_Attribute *attribute)
{
    Dwarf_Block block;
    Dwarf_Word value = 0;
    if (!dwarf_formblock(attribute, &block) && block.length <= sizeof value)
        memcpy(&value, block.data, block.length);
    else if (dwarf_formudata(attribute, &value))
        return (struct nsp_location){0};
    return (struct nsp_location){{constant(value)}};
}

struct nsp_location nsp_location_at_entry(Dwarf_Die *function, Dwarf_Die *parameter, uint64_t entry)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr(parameter, DW_AT_const_value, &attribute))
        return read_constant(&attribute);
    Dwarf_Addr base = 0, start = 0, end = 0;
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    ptrdiff_t next = 0;
    /* If the function's first statement changes the parameter, its first range is empty. */
    do
        next = dwarf_getlocations(dwarf_attr(parameter, DW_AT_location, &attribute), next, &base,
                                  &start, &end, &ops, &count);
    while (next > 0 && start != entry && !(start < entry && entry < end));
    if (next <= 0 || !count)
        return (struct nsp_location){0};
    if (count == 1 && ops->atom == DW_OP_fbreg)
        return read_frame_slot(function, ops->number);
    if (count == 4 && ops[1].atom == DW_OP_piece)
        return read_pair(ops);
    Dwarf_Die type;
    bool is_bool =
        nsp_type_of(parameter, &type) && nsp_die_number(&type, DW_AT_encoding, 0) == DW_ATE_boolean;
    return (struct nsp_location){{read_place(ops, count, is_bool)}};
}

bool nsp_has_home(Dwarf_Die *parameter)
{
    const Dwarf_Op *op = sole_operation(parameter, DW_AT_location);
    return op && (op->atom == DW_OP_fbreg || op->atom == DW_OP_breg3 || op->atom == DW_OP_breg7);
}

static struct nsp_place place_of(struct nsp_incoming arrival)
{
    if (arrival.kind == NSP_ARRIVED_ON_STACK)
        return on_stack(arrival.number - EIGHTBYTE).parts[0];
    uint64_t number = arrival.kind == NSP_ARRIVED_IN_VECTOR ? NSP_DWARF_XMM0 + arrival.number
                                                            : nsp_dwarf_register_of(arrival.number);
    return arrival.kind && nsp_register_rank(number) ? in_register(number) : (struct nsp_place){0};
}

struct nsp_location nsp_location_before_home(Dwarf_Die *function, Dwarf_Die *parameter, size_t size,
                                             struct nsp_reader code)
{
    const Dwarf_Op *home = sole_operation(parameter, DW_AT_location);
    const Dwarf_Op *frame = sole_operation(function, DW_AT_frame_base);
    if (!home || !frame || home->atom != DW_OP_fbreg ||
        (frame->atom != DW_OP_reg6 && frame->atom != DW_OP_reg7))
        return (struct nsp_location){0};
    struct nsp_incoming arrival = nsp_prologue_trace_slot(
        code.data, code.size, frame->atom == DW_OP_reg6 ? NSP_REG_RBP : NSP_REG_RSP,
        (int64_t)home->number);
    return arrival.width >= size ? (struct nsp_location){{place_of(arrival)}}
                                 : (struct nsp_location){0};
}

bool nsp_has_one_location(Dwarf_Die *parameter)
{
    return sole_operation(parameter, DW_AT_location);
}

bool nsp_starts_in_slot(Dwarf_Die *function, Dwarf_Die *parameter, uint64_t offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr unused = 0;
    Dwarf_Addr base = 0;
    Dwarf_Op *op = NULL;
    size_t count = 0;
    const Dwarf_Op *frame = sole_operation(function, DW_AT_frame_base);
    return dwarf_getlocations(dwarf_attr(parameter, DW_AT_location, &attribute), 0, &base, &unused,
                              &unused, &op, &count) > 0 &&
           count == 1 && op->number == offset &&
           (op->atom == DW_OP_breg7 ||
            (op->atom == DW_OP_fbreg && frame && frame->atom == DW_OP_reg7));
}

bool nsp_has_entry_value(Dwarf_Die *parameter)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr base = 0, unused = 0;
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(dwarf_attr(parameter, DW_AT_location, &attribute), next, &base,
                                    &unused, &unused, &ops, &count)) > 0;)
        if (count && (ops->atom == DW_OP_entry_value || ops->atom == DW_OP_GNU_entry_value))
            return true;
    return false;
}
