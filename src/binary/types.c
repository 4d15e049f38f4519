#include "binary/types.h"

#include "base/map.h"

enum {
    EIGHTBYTE = 8,
    TWO_EIGHTBYTES = 16,
    X87_SIZE = 10,
    /* These bound the work on a damaged file. */
    MAX_DEPTH = 64,
    MOST_VISITS = 1 << 16,
    MOST_ENUMERATORS = 4096,
};

bool nsp_type_of(Dwarf_Die *holder, Dwarf_Die *type)
{
    Dwarf_Die named;
    if (!nsp_die_follow(holder, DW_AT_type, &named) || dwarf_peel_type(&named, type))
        return false;
    if (nsp_die_follow(type, DW_AT_signature, &named)) /* A stub, from -fdebug-types-section. */
        *type = named;
    return true;
}

static bool is_pointer(int tag)
{
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_named(Dwarf_Die *die, const char *name)
{
    return !strcmp(nsp_die_string(die, DW_AT_name), name);
}

/* As opposed to __float128, which has the same size. */
static bool is_x87(Dwarf_Die *type, uint64_t part_size)
{
    const char *name = nsp_die_string(type, DW_AT_name);
    return part_size == TWO_EIGHTBYTES &&
           (strstr(name, "long double") || strstr(name, "_Float64x") || strstr(name, "__float80"));
}

/* 0 if unknown. */
static uint64_t size_of(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    Dwarf_Die target;
    if (tag == DW_TAG_ptr_to_member_type)
        return nsp_type_of(type, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type
                   ? TWO_EIGHTBYTES
                   : EIGHTBYTE;
    if (is_pointer(tag) || (tag == DW_TAG_unspecified_type && is_named(type, "decltype(nullptr)")))
        return nsp_die_number(type, DW_AT_byte_size, EIGHTBYTE);
    Dwarf_Word size = 0;
    return dwarf_aggregate_size(type, &size) ? 0 : size;
}

/* A search of a type and all that it holds. */
struct survey {
    uint8_t classes[2];
    uint64_t alignment;
    unsigned visits;
    bool unsure, nontrivial, misaligned, has_x87;
};

static void add_scalar(struct survey *survey, uint64_t offset, uint64_t size, enum nsp_class class)
{
    survey->alignment = NSP_MAX(survey->alignment, size);
    survey->unsure |= !size || size > TWO_EIGHTBYTES || (size & (size - 1));
    survey->misaligned |= size && offset % size;
    for (uint64_t at = offset; at < NSP_MIN(offset + size, TWO_EIGHTBYTES); at += EIGHTBYTE) {
        uint8_t *held = &survey->classes[at / EIGHTBYTE];
        uint8_t part = class == NSP_CLASS_SSE && at > offset ? NSP_CLASS_SSE_UP : class;
        *held = NSP_MAX(*held, part);
    }
}

static void add_base(struct survey *survey, Dwarf_Die *type, uint64_t offset, uint64_t size)
{
    uint64_t encoding = nsp_die_number(type, DW_AT_encoding, DW_ATE_lo_user);
    uint64_t parts = encoding == DW_ATE_complex_float ? 2 : 1;
    bool is_real = encoding == DW_ATE_float || encoding == DW_ATE_decimal_float || parts == 2;
    bool x87 = is_real && is_x87(type, size / parts);
    survey->has_x87 |= x87;
    /* clang names every complex type alike, and compilers disagree on wide _BitInts. */
    survey->unsure |= encoding >= DW_ATE_lo_user || (size > TWO_EIGHTBYTES && !x87) ||
                      (size > EIGHTBYTE && strstr(nsp_die_string(type, DW_AT_name), "_BitInt"));
    for (uint64_t part = 0; part < parts; part++)
        add_scalar(survey, offset + part * size / parts, size / parts,
                   x87       ? NSP_CLASS_NONE
                   : is_real ? NSP_CLASS_SSE
                             : NSP_CLASS_INTEGER);
}

/* The tag of the reference to `owner` that is the method's first parameter, or 0. */
static int reference_to_owner(Dwarf_Die *method, Dwarf_Die *owner, size_t *parameters)
{
    int tag = 0;
    Dwarf_Die type, target;
    NSP_EACH_CHILD (child, method)
        if (dwarf_tag(child) == DW_TAG_formal_parameter && !nsp_die_flag(child, DW_AT_artificial) &&
            !(*parameters)++ && nsp_type_of(child, &type) &&
            dwarf_tag(&type) != DW_TAG_pointer_type && is_pointer(dwarf_tag(&type)) &&
            nsp_type_of(&type, &target) && target.addr == owner->addr)
            tag = dwarf_tag(&type);
    return tag;
}

/* gcc does not say how a class is passed, so that is worked out from its special members, by the
 * Itanium C++ ABI's rule for "non-trivial for the purposes of calls". */
static void judge_methods(struct survey *survey, Dwarf_Die *owner)
{
    const char *owner_name = nsp_die_string(owner, DW_AT_name);
    size_t length = strcspn(owner_name, "<");
    bool may_be_deleted = false;
    bool copies = false;
    NSP_EACH_CHILD (method, owner) {
        if (dwarf_tag(method) != DW_TAG_subprogram)
            continue;
        survey->nontrivial |= nsp_die_number(method, DW_AT_virtuality, 0) != 0;
        const char *name = nsp_die_string(method, DW_AT_name);
        bool constructs = length && !strncmp(name, owner_name, length) && !name[length];
        bool assigns = !strcmp(name, "operator=");
        size_t parameters = 0;
        int reference = constructs || assigns ? reference_to_owner(method, owner, &parameters) : 0;
        if (nsp_die_flag(method, DW_AT_artificial) || (*name != '~' && !reference))
            continue;
        if (assigns)
            may_be_deleted |= reference == DW_TAG_rvalue_reference_type;
        else if (nsp_die_flag(method, DW_AT_deleted))
            may_be_deleted = true;
        else if (nsp_die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
            copies |= constructs;
        else if (parameters > 1) /* It copies if the others have defaults, which DWARF omits. */
            survey->unsure = true;
        else
            survey->nontrivial = true;
    }
    survey->unsure |= may_be_deleted && !copies;
}

static void add_type(struct survey *survey, Dwarf_Die *type, uint64_t offset, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void add_member(struct survey *survey, Dwarf_Die *member, uint64_t offset, unsigned depth)
{
    Dwarf_Die type;
    uint64_t place =
        nsp_die_number(member, DW_AT_data_member_location,
                       dwarf_hasattr(member, DW_AT_data_member_location) ? UINT64_MAX : 0);
    uint64_t bits = nsp_die_number(member, DW_AT_bit_size, 0);
    survey->alignment = NSP_MAX(survey->alignment, nsp_die_number(member, DW_AT_alignment, 0));
    /* gcc leaves out the special members that it has not had to define. */
    if (nsp_die_number(member, DW_AT_virtuality, 0) ||
        nsp_starts_with(nsp_die_string(member, DW_AT_name), "_vptr")) {
        survey->nontrivial = true;
    } else if (place == UINT64_MAX || !nsp_type_of(member, &type)) {
        survey->unsure = true;
    } else if (!bits) {
        add_type(survey, &type, offset + place, depth + 1);
    } else {
        uint64_t first = 8 * (offset + place) + nsp_die_number(member, DW_AT_data_bit_offset, 0);
        add_scalar(survey, first / 8, 1, NSP_CLASS_INTEGER);
        add_scalar(survey, (first + bits - 1) / 8, 1, NSP_CLASS_INTEGER);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void add_record(struct survey *survey, Dwarf_Die *type, uint64_t offset, unsigned depth)
{
    uint64_t convention = nsp_die_number(type, DW_AT_calling_convention, 0);
    if (dwarf_hasattr(type, DW_AT_declaration)) {
        /* clang leaves std::string's definition to the C++ library's own debug file. */
        survey->nontrivial |=
            nsp_starts_with(nsp_die_string(type, DW_AT_name), "basic_string<char, std::");
        survey->unsure = true;
        return;
    }
    if (!convention)
        judge_methods(survey, type);
    NSP_EACH_CHILD (child, type) {
        int tag = dwarf_tag(child);
        survey->unsure |= tag == DW_TAG_variant_part;
        if (tag == DW_TAG_inheritance ||
            (tag == DW_TAG_member && !nsp_die_flag(child, DW_AT_declaration)))
            add_member(survey, child, offset, depth);
    }
    if (convention && !depth)
        survey->nontrivial = convention == DW_CC_pass_by_reference;
    else
        survey->nontrivial |= convention == DW_CC_pass_by_reference;
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void add_array(struct survey *survey, Dwarf_Die *type, uint64_t offset, unsigned depth)
{
    Dwarf_Die element;
    uint64_t size = size_of(type);
    uint64_t stride = nsp_type_of(type, &element) ? size_of(&element) : 0;
    bool is_vector = nsp_die_flag(type, DW_AT_GNU_vector);
    /* Compilers disagree on flexible arrays and on small vectors. */
    survey->unsure |= !size || !stride || (is_vector && size < EIGHTBYTE);
    if (is_vector)
        add_scalar(survey, offset, size, NSP_CLASS_SSE);
    for (uint64_t at = 0; !is_vector && stride && at < NSP_MIN(size, TWO_EIGHTBYTES); at += stride)
        add_type(survey, &element, offset + at, depth + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is capped. */
static void add_type(struct survey *survey, Dwarf_Die *type, uint64_t offset, unsigned depth)
{
    if (depth > MAX_DEPTH || ++survey->visits > MOST_VISITS) {
        survey->unsure = true;
        return;
    }
    int tag = dwarf_tag(type);
    survey->alignment = NSP_MAX(survey->alignment, nsp_die_number(type, DW_AT_alignment, 0));
    if (is_record(tag)) {
        add_record(survey, type, offset, depth);
    } else if (tag == DW_TAG_array_type) {
        add_array(survey, type, offset, depth);
    } else if (tag == DW_TAG_base_type) {
        add_base(survey, type, offset, size_of(type));
    } else if (tag == DW_TAG_ptr_to_member_type) {
        add_scalar(survey, offset, EIGHTBYTE, NSP_CLASS_INTEGER);
        add_scalar(survey, offset + size_of(type) - EIGHTBYTE, EIGHTBYTE, NSP_CLASS_INTEGER);
    } else {
        add_scalar(survey, offset, size_of(type), NSP_CLASS_INTEGER);
    }
}

static enum nsp_manner manner_of(const struct survey *survey, uint64_t size, bool is_base)
{
    bool has_class = survey->classes[0] || survey->classes[1];
    if (survey->nontrivial)
        return NSP_PASSED_BY_REFERENCE;
    /* Padding hides unnamed bit-fields, and a union may hide a long double behind integers. */
    if (survey->unsure || size > UINT32_MAX || (size > 1 && !has_class && !survey->has_x87) ||
        (survey->has_x87 && has_class && size == TWO_EIGHTBYTES))
        return NSP_PASSED_SOMEHOW;
    if (survey->has_x87 && (is_base || size == TWO_EIGHTBYTES))
        return NSP_PASSED_AS_X87;
    return size > TWO_EIGHTBYTES || survey->misaligned ? NSP_PASSED_IN_MEMORY
                                                       : NSP_PASSED_IN_REGISTERS;
}

struct nsp_passing nsp_type_passing(Dwarf_Die *type)
{
    struct survey survey = {.alignment = EIGHTBYTE};
    add_type(&survey, type, 0, 0);
    uint64_t size = size_of(type);
    if (survey.classes[1] == NSP_CLASS_SSE_UP && survey.classes[0] != NSP_CLASS_SSE)
        survey.classes[1] = NSP_CLASS_SSE;
    bool packed = survey.misaligned || (size & (survey.alignment - 1));
    return (struct nsp_passing){manner_of(&survey, size, dwarf_tag(type) == DW_TAG_base_type),
                                {survey.classes[0], survey.classes[1]},
                                size,
                                packed ? EIGHTBYTE : survey.alignment};
}

static bool is_signed(Dwarf_Die *type)
{
    uint64_t encoding = nsp_die_number(type, DW_AT_encoding, 0);
    return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

static enum nsp_type describe_base(Dwarf_Die *type, uint64_t size)
{
    if (strstr(nsp_die_string(type, DW_AT_name), "_BitInt")) /* Its upper bits mean nothing. */
        return NSP_TYPE_UNKNOWN;
    if (is_signed(type))
        return is_named(type, "char") ? NSP_TYPE_CHAR : NSP_TYPE_SIGNED;
    switch (nsp_die_number(type, DW_AT_encoding, 0)) {
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return NSP_TYPE_UNSIGNED;
    case DW_ATE_boolean:
        return NSP_TYPE_BOOL;
    case DW_ATE_float:
        return size == sizeof(float) || size == sizeof(double) || is_x87(type, size)
                   ? NSP_TYPE_REAL
                   : NSP_TYPE_UNKNOWN;
    case DW_ATE_complex_float:
        return NSP_TYPE_AGGREGATE;
    default:
        return NSP_TYPE_UNKNOWN;
    }
}

static int compare_enumerators(const void *a, const void *b)
{
    return NSP_COMPARE(((const struct nsp_enumerator *)a)->value,
                       ((const struct nsp_enumerator *)b)->value);
}

/* Of names for one value, the first is kept. */
static enum nsp_type describe_enum(Dwarf_Die *type, struct nsp_parameter *parameter)
{
    Dwarf_Die underlying;
    bool negative = false;
    NSP_CLEANUP(nsp_map_deinit) struct nsp_map seen = {0};
    NSP_EACH_CHILD (child, type) {
        Dwarf_Attribute attribute;
        Dwarf_Word value = 0;
        if (dwarf_tag(child) != DW_TAG_enumerator || seen.count == MOST_ENUMERATORS ||
            dwarf_formudata(dwarf_attr(child, DW_AT_const_value, &attribute), &value))
            continue;
        negative |= (int64_t)value < 0;
        value = nsp_low_bytes(value, parameter->size);
        if (!nsp_map_get(&seen, value))
            NSP_PUSH(&parameter->enumerators,
                     {value, nsp_strdup(nsp_die_string(child, DW_AT_name))});
        nsp_map_put(&seen, value, 1);
    }
    NSP_SORT(&parameter->enumerators, compare_enumerators);
    return (nsp_type_of(type, &underlying) ? is_signed(&underlying) : negative)
               ? NSP_TYPE_SIGNED_ENUM
               : NSP_TYPE_UNSIGNED_ENUM;
}

void nsp_type_describe(Dwarf_Die *type, struct nsp_parameter *parameter)
{
    int tag = dwarf_tag(type);
    uint64_t size = size_of(type);
    Dwarf_Die target;
    parameter->size = size <= TWO_EIGHTBYTES ? (uint8_t)size : 0;
    if (is_record(tag) || tag == DW_TAG_array_type)
        parameter->type = NSP_TYPE_AGGREGATE;
    else if (!parameter->size)
        parameter->type = NSP_TYPE_UNKNOWN;
    else if (tag == DW_TAG_base_type)
        parameter->type = describe_base(type, size);
    else if (tag == DW_TAG_enumeration_type && size <= EIGHTBYTE)
        parameter->type = describe_enum(type, parameter);
    else if (tag == DW_TAG_pointer_type && nsp_type_of(type, &target) &&
             is_named(&target, "char") && size_of(&target) == 1)
        parameter->type = NSP_TYPE_STRING;
    else if (is_pointer(tag) && size == EIGHTBYTE)
        parameter->type = NSP_TYPE_POINTER;
    if (parameter->type == NSP_TYPE_REAL && size == TWO_EIGHTBYTES)
        parameter->size = X87_SIZE;
}
