/* Decides, for each value, whether the ABI's place or DWARF's can be believed.
 *
 * DWARF alone will not do, since for unoptimised code it gives a slot that the prologue has yet to
 * fill. Nor will the ABI: gcc changes the convention of its clones, which their names give away,
 * and LLVM that of any function whose callers it can all see. LLVM's callers also leave garbage in
 * the place of an argument that a function never uses. */
#include "binary/prototypes.h"

#include "binary/places.h"
#include "text/names.h"

enum {
    EIGHTBYTE = 8,
    LONGEST_CHAIN = 8 /* Of abstract origins. */
};

enum trust {
    TRUST_NOTHING,
    TRUST_LOCATIONS,
    TRUST_PROLOGUE,    /* And the ABI for a result. */
    TRUST_ABI_IF_USED, /* For a result, and for arguments whose location bears it out. */
    TRUST_ABI,
};

struct entries NSP_VECTOR(Dwarf_Die);

struct formal {
    Dwarf_Die declared;
    Dwarf_Die placed; /* Its entry in this copy of the function. Has no `addr` if there is none. */
    struct nsp_location by_abi, by_dwarf;
};

struct reading {
    Dwarf_Die function, origin;
    uint64_t entry; /* 0 for a declaration. */
    struct nsp_reader code;
    uint32_t frame_size;
    bool is_gcc, is_llvm, is_c, is_cxx, is_rust;
    bool is_complete; /* `formals` are those of the source, in order. */
    struct NSP_VECTOR(struct formal) formals;
    struct nsp_prototype *prototype;
};

static Dwarf_Die origin_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    for (int i = 0; i < LONGEST_CHAIN &&
                    dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &origin);
         i++)
        die = origin;
    return die;
}

static void list_parameters(Dwarf_Die *function, struct entries *parameters)
{
    NSP_EACH_CHILD (child, function) {
        if (dwarf_tag(child) == DW_TAG_formal_parameter)
            NSP_PUSH(parameters, *child);
        if (dwarf_tag(child) != DW_TAG_GNU_formal_parameter_pack)
            continue;
        NSP_EACH_CHILD (member, child)
            if (dwarf_tag(member) == DW_TAG_formal_parameter)
                NSP_PUSH(parameters, *member);
    }
}

/* gcc gives every constructor and destructor these, and each variant has only some. */
static bool is_optional(Dwarf_Die *parameter)
{
    const char *name = nsp_die_string(parameter, DW_AT_name);
    return !strcmp(name, "__in_chrg") || !strcmp(name, "__vtt_parm");
}

/* A copy of a function may list fewer parameters than its origin, and in another order. */
static void find_formals(struct reading *reading)
{
    NSP_AUTO_VECTOR struct entries declared = {0};
    NSP_AUTO_VECTOR struct entries placed = {0};
    list_parameters(&reading->origin, &declared);
    list_parameters(&reading->function, &placed);
    size_t matched = 0;
    for (size_t i = 0; i < NSP_MIN(declared.count, (size_t)NSP_MOST_PARAMETERS); i++) {
        struct formal formal = {.declared = declared.items[i]};
        NSP_EACH (copy, &placed)
            if (origin_of(*copy).addr == formal.declared.addr) {
                formal.placed = *copy;
                matched++;
            }
        if (formal.placed.addr || !is_optional(&formal.declared))
            NSP_PUSH(&reading->formals, formal);
    }
    reading->is_complete = matched == placed.count || declared.count > NSP_MOST_PARAMETERS;
    if (reading->is_complete)
        return;
    reading->formals.count = 0;
    for (size_t i = 0; i < NSP_MIN(placed.count, (size_t)NSP_MOST_PARAMETERS); i++)
        NSP_PUSH(&reading->formals, {.declared = placed.items[i], .placed = placed.items[i]});
}

static const char *producer_of(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? nsp_die_string(&unit, DW_AT_producer) : "";
}

/* False if the unit describes no types. */
static bool identify_compiler(struct reading *reading)
{
    Dwarf_Die unit;
    int language = dwarf_diecu(&reading->function, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
    const char *producer = producer_of(&reading->function);
    reading->is_gcc = nsp_starts_with(producer, "GNU ");
    reading->is_llvm = strstr(producer, "clang");
    if (nsp_starts_with(producer, "GNU GIMPLE") && dwarf_diecu(&reading->origin, &unit, NULL, NULL))
        language = dwarf_srclang(&unit); /* After LTO, a unit has code from any language. */
    enum {
        LANG_C_PLUS_PLUS_17 = 0x2a,
        LANG_C_PLUS_PLUS_20,
        LANG_C17
    }; /* Newer than elfutils may be. */
    reading->is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
                    language == DW_LANG_C11 || language == LANG_C17;
    reading->is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
                      language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
                      language == LANG_C_PLUS_PLUS_17 || language == LANG_C_PLUS_PLUS_20;
    reading->is_rust = language == DW_LANG_Rust;
    return language != DW_LANG_Mips_Assembler && !strstr(producer, " -g1");
}

static void describe(struct nsp_parameters *list, Dwarf_Die *holder, char *name)
{
    NSP_PUSH(list, {.name = name});
    Dwarf_Die type;
    if (nsp_type_of(holder, &type))
        nsp_type_describe(&type, &NSP_LAST(list));
}

static void describe_signature(struct reading *reading)
{
    struct nsp_signature *signature = &reading->prototype->signature;
    Dwarf_Die type;
    if (nsp_type_of(&reading->function, &type))
        describe(&signature->results, &reading->function, nsp_strdup(""));
    NSP_EACH (formal, &reading->formals) {
        const char *name = nsp_die_string(&formal->declared, DW_AT_name);
        size_t number = signature->parameters.count + 1;
        if (!*name && number == 1 && nsp_die_flag(&formal->declared, DW_AT_artificial))
            name = "this";
        describe(&signature->parameters, &formal->declared,
                 *name ? nsp_strdup(name) : nsp_format("arg%zu", number));
        /* Without a prototype, a float arrives as a double. */
        struct nsp_parameter *added = &NSP_LAST(&signature->parameters);
        if (reading->is_c && added->type == NSP_TYPE_REAL && added->size == sizeof(float) &&
            !nsp_die_flag(&reading->function, DW_AT_prototyped))
            added->type = NSP_TYPE_UNKNOWN;
    }
}

/* As opposed to a clone's, such as `parse.isra.0`. */
static bool is_plain_symbol(const char *name)
{
    static const char renamed[] = ".lto_priv.";
    const char *suffix = name + strcspn(name, ".@");
    if (nsp_starts_with(suffix, renamed))
        suffix += strlen(renamed) + strspn(suffix + strlen(renamed), "0123456789");
    return *name && *suffix != '.';
}

/* How many parameters a C++ symbol spells out, at the least. */
static size_t count_mangled_parameters(const char *symbol)
{
    NSP_AUTO_FREE char *name = nsp_name_typed(symbol);
    const char *end = strrchr(name, ')');
    size_t count = end && end > name && end[-1] != '(' && end[-1] != '.';
    int depth = 1;
    for (const char *c = end; depth && c && c-- > name;) {
        depth += !!strchr(")>]}", *c) - !!strchr("(<[{", *c);
        count += depth == 1 && *c == ',';
    }
    return count;
}

/* Unoptimised, clang 14 leaves out a class that is passed by reference and never used. */
static bool lacks_parameters(const struct reading *reading, const char *symbol)
{
    size_t written = 0;
    NSP_EACH (formal, &reading->formals)
        written += !nsp_die_flag(&formal->declared, DW_AT_artificial);
    return reading->is_cxx && reading->formals.count < NSP_MOST_PARAMETERS &&
           written < count_mangled_parameters(symbol);
}

static bool is_unoptimised(struct reading *reading)
{
    size_t scalars = 0;
    const struct nsp_parameter *value = reading->prototype->signature.parameters.items;
    NSP_EACH (formal, &reading->formals) {
        if ((value++)->type <= NSP_TYPE_AGGREGATE) /* It may live in the caller's frame. */
            continue;
        if (!formal->placed.addr || !nsp_has_home(&formal->placed))
            return false;
        scalars++;
    }
    /* From DWARF 4 on, clang marks optimised functions. rustc marks only changed ones, as nocall.
     */
    Dwarf_Half version = 0;
    dwarf_cu_info(reading->function.cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
    return (reading->is_rust ? scalars > 0 : version >= 4) &&
           !nsp_die_flag(&reading->function, DW_AT_call_all_calls) &&
           !nsp_die_flag(&reading->function, DW_AT_GNU_all_call_sites);
}

static enum trust judge_convention(struct reading *reading, const struct nsp_symbol *symbol)
{
    uint64_t convention =
        nsp_die_number(&reading->function, DW_AT_calling_convention, DW_CC_normal);
    if (convention > DW_CC_nocall || !(reading->is_gcc || reading->is_llvm))
        return TRUST_NOTHING;
    bool follows_c = reading->is_c || reading->is_cxx;
    if (convention != DW_CC_normal || !reading->is_complete || !(follows_c || reading->is_rust))
        return TRUST_LOCATIONS;
    if (!symbol)
        return follows_c ? TRUST_ABI : TRUST_NOTHING;
    if (reading->is_gcc)
        return follows_c && is_plain_symbol(symbol->name) ? TRUST_ABI : TRUST_LOCATIONS;
    bool is_listed = follows_c && !lacks_parameters(reading, symbol->name);
    if (is_unoptimised(reading))
        return is_listed ? TRUST_ABI : TRUST_PROLOGUE;
    return is_listed && symbol->is_global && is_plain_symbol(symbol->name) ? TRUST_ABI_IF_USED
                                                                           : TRUST_LOCATIONS;
}

static struct nsp_passing passing_of(struct reading *reading, Dwarf_Die *holder)
{
    Dwarf_Die type;
    if (!nsp_type_of(holder, &type))
        return (struct nsp_passing){.manner = NSP_PASSED_SOMEHOW};
    struct nsp_passing passing = nsp_type_passing(&type);
    /* Strict DWARF 4 does not show that a constructor is defaulted, nor gcc's an alignment. */
    bool by_reference = passing.manner == NSP_PASSED_BY_REFERENCE;
    bool may_be_aligned =
        passing.size % (2 * (uint64_t)EIGHTBYTE) == 0 && dwarf_tag(&type) != DW_TAG_base_type;
    if (reading->is_llvm ? by_reference && !dwarf_hasattr(&type, DW_AT_calling_convention) &&
                               !dwarf_hasattr(&type, DW_AT_declaration)
                         : (by_reference || may_be_aligned) &&
                               strstr(producer_of(&reading->origin), "-gstrict-dwarf"))
        passing.manner = NSP_PASSED_SOMEHOW;
    return passing;
}

/* Returns the result's location. Rust returns a scalar as C does. */
static struct nsp_location follow_abi(struct reading *reading, enum trust trust)
{
    struct nsp_allocation allocation = {.splits_int128 = reading->is_llvm,
                                        .lost = trust == TRUST_PROLOGUE};
    struct nsp_location result = {0};
    NSP_EACH (value, &reading->prototype->signature.results)
        if (!reading->is_rust || value->size <= EIGHTBYTE)
            result = nsp_allocate_result(&allocation, passing_of(reading, &reading->function));
    NSP_EACH (formal, &reading->formals)
        formal->by_abi =
            nsp_allocate_parameter(&allocation, passing_of(reading, &formal->declared));
    return result;
}

static bool is_vector_register(const struct nsp_place *place)
{
    return place->operand >= NSP_DWARF_XMM0;
}

static bool is_same_place(const struct nsp_place *a, const struct nsp_place *b)
{
    return a->kind == b->kind && a->operand == b->operand;
}

static bool are_out_of_order(const struct nsp_place *earlier, const struct nsp_place *later)
{
    if (earlier->kind == NSP_ON_STACK && later->kind == NSP_ON_STACK)
        return later->operand <= earlier->operand;
    return earlier->kind == NSP_IN_REGISTER && later->kind == NSP_IN_REGISTER &&
           is_vector_register(later) == is_vector_register(earlier) &&
           nsp_register_rank(later->operand) <= nsp_register_rank(earlier->operand);
}

/* Whether the parameters before the one at `index` may have taken all the registers of its kind. */
static bool may_be_on_stack(const struct reading *reading, size_t index)
{
    enum {
        MOST_PARTS = 3, /* Of a struct, or what a pointer points to, that LLVM passes in parts. */
        INTEGER_REGISTERS = 6,
        VECTOR_REGISTERS = 8
    };
    const struct nsp_signature *signature = &reading->prototype->signature;
    bool is_vector = is_vector_register(reading->formals.items[index].by_dwarf.parts);
    size_t taken = signature->results.count && signature->results.items->type <= NSP_TYPE_AGGREGATE;
    for (size_t i = 0; i < index; i++) {
        const struct nsp_place *place = reading->formals.items[i].by_dwarf.parts;
        const struct nsp_parameter *value = &signature->parameters.items[i];
        if (value->type <= NSP_TYPE_AGGREGATE || (value->type >= NSP_TYPE_POINTER && !place->kind))
            taken += MOST_PARTS;
        else if ((value->type == NSP_TYPE_REAL) == is_vector)
            taken += value->size > EIGHTBYTE ? 2 : 1;
    }
    return taken >= (is_vector ? VECTOR_REGISTERS : INTEGER_REGISTERS);
}

/* Whether the place of the parameter at `index` may belong to another that DWARF does not put
 * anywhere at the entry: one that is copied to the stack, a struct, or a pointer's target. */
static bool has_hidden_rival(const struct reading *reading, size_t index)
{
    const struct nsp_parameter *values = reading->prototype->signature.parameters.items;
    for (size_t i = 0; i < reading->formals.count; i++) {
        struct formal *other = &reading->formals.items[i];
        bool is_live = other->placed.addr && dwarf_hasattr(&other->placed, DW_AT_location);
        if (i != index &&
            (values[i].type <= NSP_TYPE_AGGREGATE ||
             (!other->by_dwarf.parts->kind && (is_live ? values[i].size == values[index].size
                                                       : values[i].type >= NSP_TYPE_POINTER))))
            return true;
    }
    return false;
}

/* A parameter that is dead on arrival may be given the place of a value that is assigned to it at
 * once. Then the places are not in the parameters' order, unless that value's own is hidden. LLVM
 * also dates back to the entry a parameter's first constant, and the register into which it is
 * first loaded from the stack. */
static bool is_doubtful(const struct reading *reading, size_t index)
{
    struct formal *formals = reading->formals.items;
    if (!formals || !formals[index].by_dwarf.parts->kind)
        return false;
    const struct nsp_place *place = formals[index].by_dwarf.parts;
    if (formals[index].by_abi.parts->kind)
        return !is_same_place(place, formals[index].by_abi.parts);
    for (size_t i = 0; i < reading->formals.count; i++)
        if (i != index && are_out_of_order(formals[NSP_MIN(i, index)].by_dwarf.parts,
                                           formals[NSP_MAX(i, index)].by_dwarf.parts))
            return true;
    if (reading->is_gcc)
        return false;
    if (place->kind == NSP_CONSTANT)
        return true;
    if (nsp_has_one_location(&formals[index].placed))
        return place->kind == NSP_IN_REGISTER && may_be_on_stack(reading, index);
    /* Rust warns of a parameter that is overwritten unread, and passes most things as structs. */
    return !reading->is_rust && !nsp_has_entry_value(&formals[index].placed) &&
           has_hidden_rival(reading, index);
}

static void drop_doubtful(struct reading *reading)
{
    bool doubtful[NSP_MOST_PARAMETERS] = {0};
    for (size_t i = 0; i < reading->formals.count; i++)
        doubtful[i] = is_doubtful(reading, i);
    for (size_t i = 0; i < reading->formals.count; i++)
        if (doubtful[i])
            reading->formals.items[i].by_dwarf = (struct nsp_location){0};
}

static void follow_dwarf(struct reading *reading)
{
    /* Without tracking, a location is where the variable ends up. */
    if (!reading->entry || strstr(producer_of(&reading->function), "-fno-var-tracking "))
        return;
    NSP_EACH (formal, &reading->formals)
        if (formal->placed.addr)
            formal->by_dwarf =
                nsp_location_at_entry(&reading->function, &formal->placed, reading->entry);
}

static void follow_prologue(struct reading *reading)
{
    const struct nsp_parameter *value = reading->prototype->signature.parameters.items;
    NSP_EACH (formal, &reading->formals) {
        if (formal->placed.addr && !formal->by_abi.parts->kind && !formal->by_dwarf.parts->kind)
            formal->by_dwarf = nsp_location_before_home(&reading->function, &formal->placed,
                                                        value->size, reading->code);
        value++;
    }
}

/* As where gcc's ms_abi attribute, which DWARF does not show, has changed the convention. */
static bool accounts_disagree(const struct reading *reading)
{
    const struct nsp_parameter *parameter = reading->prototype->signature.parameters.items;
    NSP_EACH (formal, &reading->formals) {
        const struct nsp_place *abi = formal->by_abi.parts;
        const struct nsp_place *dwarf = formal->by_dwarf.parts;
        if ((parameter++)->type > NSP_TYPE_AGGREGATE && abi->kind && dwarf->kind &&
            dwarf->kind != NSP_CONSTANT && !is_same_place(abi, dwarf))
            return true;
    }
    return false;
}

static struct nsp_location believed_location(struct reading *reading, struct formal *formal,
                                             enum trust trust)
{
    const struct nsp_place *abi = formal->by_abi.parts;
    if (trust == TRUST_NOTHING)
        return (struct nsp_location){0};
    if (trust == TRUST_ABI && abi->kind)
        return formal->by_abi;
    if (trust == TRUST_ABI_IF_USED && abi->kind == NSP_ON_STACK && formal->placed.addr &&
        nsp_starts_in_slot(&reading->function, &formal->placed, reading->frame_size + abi->operand))
        return formal->by_abi;
    return formal->by_dwarf;
}

/* Appends the value's places, or makes it unknown if one is missing. */
static void place(struct nsp_parameter *value, struct nsp_location location,
                  struct nsp_places *places)
{
    if (value->type <= NSP_TYPE_AGGREGATE)
        return;
    const struct nsp_place *first = location.parts;
    bool in_x87 = first->kind == NSP_IN_REGISTER && first->operand == NSP_DWARF_ST0;
    size_t parts = value->size > EIGHTBYTE && !in_x87 ? 2 : 1;
    if (!first->kind || !location.parts[parts - 1].kind) {
        value->type = NSP_TYPE_UNKNOWN;
        return;
    }
    for (size_t i = 0; i < parts; i++) {
        struct nsp_place part = location.parts[i];
        part.size = (uint8_t)NSP_MIN(value->size - i * EIGHTBYTE, (size_t)EIGHTBYTE);
        part.is_string = value->type == NSP_TYPE_STRING;
        NSP_PUSH(places, part);
    }
}

/* `symbol` is NULL for a declaration. */
static struct nsp_prototype *read_prototype(struct nsp_debug_info *info, Dwarf_Die *function,
                                            const struct nsp_symbol *symbol, uint32_t frame_size)
{
    struct reading reading = {.function = *function,
                              .origin = origin_of(*function),
                              .entry = symbol ? symbol->address : 0,
                              .frame_size = frame_size};
    reading.code = nsp_elf_reader_at(nsp_debug_info_elf(info), reading.entry);
    if (!identify_compiler(&reading))
        return NULL;
    struct nsp_prototype *prototype = reading.prototype = nsp_alloc(1, sizeof *prototype);
    find_formals(&reading);
    describe_signature(&reading);
    enum trust trust = judge_convention(&reading, symbol);
    struct nsp_location result =
        trust > TRUST_LOCATIONS ? follow_abi(&reading, trust) : (struct nsp_location){0};
    follow_dwarf(&reading);
    if (trust == TRUST_ABI && accounts_disagree(&reading))
        trust = TRUST_NOTHING;
    drop_doubtful(&reading);
    if (reading.is_llvm && (trust == TRUST_PROLOGUE || trust == TRUST_ABI))
        follow_prologue(&reading);

    struct nsp_parameter *parameter = prototype->signature.parameters.items;
    NSP_EACH (formal, &reading.formals)
        place(parameter++, believed_location(&reading, formal, trust), &prototype->arguments);
    NSP_EACH (value, &prototype->signature.results)
        place(value, trust ? result : (struct nsp_location){0}, &prototype->result);
    NSP_RELEASE(&reading.formals);
    return prototype;
}

struct nsp_prototype *nsp_prototype_of_definition(struct nsp_debug_info *info,
                                                  const struct nsp_symbol *symbol,
                                                  uint32_t frame_size)
{
    Dwarf_Die function;
    return nsp_debug_info_definition(info, symbol->address, &function)
               ? read_prototype(info, &function, symbol, frame_size)
               : NULL;
}

struct nsp_prototype *nsp_prototype_of_ifunc(struct nsp_debug_info *info, uint64_t resolver)
{
    Dwarf_Die function, pointer, target;
    bool typed = nsp_debug_info_definition(info, resolver, &function) &&
                 nsp_type_of(&function, &pointer) && nsp_type_of(&pointer, &target) &&
                 dwarf_tag(&target) == DW_TAG_subroutine_type && dwarf_haschildren(&target) > 0;
    return typed ? read_prototype(info, &target, NULL, 0) : NULL;
}

struct nsp_prototype *nsp_prototype_of_declaration(struct nsp_debug_info *info, const char *symbol)
{
    Dwarf_Die function;
    return nsp_debug_info_declaration(info, symbol, &function)
               ? read_prototype(info, &function, NULL, 0)
               : NULL;
}

void nsp_prototype_destroy(struct nsp_prototype *prototype)
{
    if (!prototype)
        return;
    nsp_signature_deinit(&prototype->signature);
    NSP_RELEASE(&prototype->arguments);
    NSP_RELEASE(&prototype->result);
    free(prototype);
}
