/* Probes and transactions for `nanospan record --probes`. This header is all that a program needs.
 *
 *     NSP_PROBE(name);             a point in time
 *     NSP_PROBE_DATA(name, ...);   the same, with one to four integers, pointers or doubles
 *     NSP_SCOPE(name);             `name:begin` here, and `name:end` where the block is left
 *     NSP_TXN_BEGIN(name);         a transaction begins on this thread,
 *     NSP_TXN_END(name);           and ends
 *     NSP_TXN_SCOPE(name);         both, as NSP_SCOPE does
 *     NSP_TXN_SUSPEND(name, id);   it is set aside under a 64-bit id of the program's own,
 *     NSP_TXN_RESUME(name, id);    and goes on, on any thread
 *
 * Names are bare identifiers. A probe is a 5-byte NOP, across which the compiler moves no access to
 * memory, and a USDT note of the provider `nanospan`. Its data are evaluated once, on or off. With
 * NSP_DISABLE defined, or off Linux x86-64, there is no code and data are not evaluated. */
#ifndef NANOSPAN_PROBE_H
#define NANOSPAN_PROBE_H

/* Each makes its strings at once, before a macro of the same name could replace them. */
#define NSP_PROBE(name) NSP_POINT_(NSP_PLAIN_, #name, #name)
#define NSP_PROBE_DATA(name, ...)                                                                  \
    NSP_FIFTH_(__VA_ARGS__, NSP_DATA4_, NSP_DATA3_, NSP_DATA2_, NSP_DATA1_, 0)                     \
    (NSP_PLAIN_, #name, #name, #__VA_ARGS__, __VA_ARGS__)
#define NSP_SCOPE(name) NSP_SCOPE_(NSP_PLAIN_, NSP_PLAIN_, #name, __COUNTER__)
#define NSP_TXN_BEGIN(name) NSP_POINT_(NSP_BEGIN_, #name ":begin", #name "__begin")
#define NSP_TXN_END(name) NSP_POINT_(NSP_END_, #name ":end", #name "__end")
#define NSP_TXN_SCOPE(name) NSP_SCOPE_(NSP_BEGIN_, NSP_END_, #name, __COUNTER__)
#define NSP_TXN_SUSPEND(name, id)                                                                  \
    NSP_DATA1_(NSP_SUSPEND_, #name ":suspend", #name "__suspend", #id, id)
#define NSP_TXN_RESUME(name, id) NSP_DATA1_(NSP_RESUME_, #name ":resume", #name "__resume", #id, id)

/* The rest is private. */

#define NSP_FIFTH_(a, b, c, d, fifth, ...) fifth

#if defined(NSP_DISABLE) || !defined(__x86_64__) || !defined(__LP64__) || !defined(__linux__)

#define NSP_MENTION_(statements)                                                                   \
    do {                                                                                           \
        if (0) {                                                                                   \
            statements;                                                                            \
        }                                                                                          \
    } while (0)
#define NSP_POINT_(role, name, label) ((void)0)
#define NSP_SCOPE_(begin, end, name, number) ((void)0)
#define NSP_DATA1_(role, name, label, texts, a) NSP_MENTION_((void)(a))
#define NSP_DATA2_(role, name, label, texts, a, b) NSP_MENTION_((void)(a); (void)(b))
#define NSP_DATA3_(role, name, label, texts, a, b, c) NSP_MENTION_((void)(a); (void)(b); (void)(c))
#define NSP_DATA4_(role, name, label, texts, a, b, c, d)                                           \
    NSP_MENTION_((void)(a); (void)(b); (void)(c); (void)(d))

#else

/* Roles and types, as traces number them. */
#define NSP_PLAIN_ "2"
#define NSP_BEGIN_ "3"
#define NSP_END_ "4"
#define NSP_SUSPEND_ "5"
#define NSP_RESUME_ "6"
#define NSP_SIGNED_ 2
#define NSP_UNSIGNED_ 3
#define NSP_REAL_ 6
#define NSP_POINTER_ 9
#define NSP_FLOAT_ 16 /* A real in the low half of its word. Only notes have this number. */

#define NSP_QUOTE_(text) #text
#define NSP_TEXT_(macro) NSP_QUOTE_(macro)

/* Or gcc would count the lines of the notes against inlining. */
#if !defined(__clang__) && __GNUC__ >= 9
#define NSP_ASM_ __asm__ __volatile__ __inline__
#else
#define NSP_ASM_ __asm__ __volatile__
#endif

/* clang-format off */

/* The `?` joins the section group of the code, so that a discarded copy takes its notes along. */
#define NSP_NOTE_(owner, type, contents)                                                           \
    ".pushsection .note." owner ", \"?\", @note\n"                                                 \
    ".balign 4\n"                                                                                  \
    ".long 7703f - 7702f, 7705f - 7704f, " type "\n"                                               \
    "7702: .asciz \"" owner "\"\n"                                                                 \
    "7703: .balign 4\n"                                                                            \
    "7704: " contents "\n"                                                                         \
    "7705: .balign 4\n"                                                                            \
    ".popsection\n"

/* USDT's readers compare this byte's address with the one in a note, to see if the file has moved.
 * All of a program's probes must share it, whichever header made them. The relocation keeps it from
 * --gc-sections, for which lld and gold ignore notes. */
#define NSP_USDT_BASE_                                                                             \
    ".reloc 7701b, R_X86_64_NONE, _.stapsdt.base\n"                                                \
    ".ifndef _.stapsdt.base\n"                                                                     \
    ".pushsection .stapsdt.base, \"aG\", @progbits, .stapsdt.base, comdat\n"                       \
    ".weak _.stapsdt.base\n"                                                                       \
    ".hidden _.stapsdt.base\n"                                                                     \
    "_.stapsdt.base: .byte 0\n"                                                                    \
    ".size _.stapsdt.base, 1\n"                                                                    \
    ".popsection\n"                                                                                \
    ".endif\n"

/* What the source says of a probe. Paths and expressions may hold a `%`, so this goes in an asm
 * without operands, and the name and line tie it to the sites. */
#define NSP_SOURCE_(role, name, texts)                                                             \
    NSP_NOTE_("nanospan", "0x6e730001",                                                            \
              ".long " NSP_TEXT_(__LINE__) "\n"                                                    \
              ".asciz \"" name "\"\n"                                                              \
              ".byte " role "\n"                                                                   \
              ".asciz " NSP_TEXT_(__FILE__) "\n"                                                   \
              ".ascii " NSP_QUOTE_(texts) "\n.byte 0")

/* One copy of a probe in the code. */
#define NSP_SITE_(name, label, operands, types)                                                    \
    "7701: .byte 0x0f, 0x1f, 0x44, 0, 0\n"                                                         \
    NSP_USDT_BASE_                                                                                 \
    NSP_NOTE_("stapsdt", "3",                                                                      \
              ".quad 7701b, _.stapsdt.base, 0\n"                                                   \
              ".asciz \"nanospan\"\n"                                                              \
              ".asciz \"" label "\"\n"                                                             \
              ".asciz \"" operands "\"")                                                           \
    NSP_NOTE_("nanospan", "0x6e730002",                                                            \
              ".long " NSP_TEXT_(__LINE__) "\n"                                                    \
              ".asciz \"" name "\"\n"                                                              \
              ".quad 7701b\n"                                                                      \
              ".byte " types "0")

#define NSP_EMIT_(role, name, label, texts, operands, types, ...)                                  \
    do {                                                                                           \
        NSP_ASM_(NSP_SOURCE_(role, name, texts));                                                  \
        NSP_ASM_(NSP_SITE_(name, label, operands, types) : : __VA_ARGS__ : "memory");              \
    } while (0)

/* A datum is a 64-bit word, and never in memory, where reading it could fault. */
#define NSP_DATUM_(x) "n"(NSP_TYPE_(x) == NSP_SIGNED_ ? -8 : 8), "nr"(NSP_WORD_(x)), "n"(NSP_TYPE_(x))

#define NSP_POINT_(role, name, label) NSP_EMIT_(role, name, label, "", "", "", "n"(0))
#define NSP_DATA1_(role, name, label, texts, a)                                                    \
    NSP_EMIT_(role, name, label, texts, "%c0@%1", "%c2, ", NSP_DATUM_(a))
#define NSP_DATA2_(role, name, label, texts, a, b)                                                 \
    NSP_EMIT_(role, name, label, texts, "%c0@%1 %c3@%4", "%c2, %c5, ",                             \
              NSP_DATUM_(a), NSP_DATUM_(b))
#define NSP_DATA3_(role, name, label, texts, a, b, c)                                              \
    NSP_EMIT_(role, name, label, texts, "%c0@%1 %c3@%4 %c6@%7", "%c2, %c5, %c8, ",                 \
              NSP_DATUM_(a), NSP_DATUM_(b), NSP_DATUM_(c))
#define NSP_DATA4_(role, name, label, texts, a, b, c, d)                                           \
    NSP_EMIT_(role, name, label, texts, "%c0@%1 %c3@%4 %c6@%7 %c9@%10", "%c2, %c5, %c8, %c11, ",   \
              NSP_DATUM_(a), NSP_DATUM_(b), NSP_DATUM_(c), NSP_DATUM_(d))

#define NSP_SCOPE_(begin, end, name, number)                                                       \
    NSP_ON_LEAVING_(end, name ":end", name "__end", number);                                       \
    NSP_POINT_(begin, name ":begin", name "__begin")

#ifdef __cplusplus

#define NSP_ON_LEAVING_(role, name, label, number)                                                 \
    struct nsp_leave_##number {                                                                    \
        __attribute__((always_inline)) ~nsp_leave_##number() { NSP_POINT_(role, name, label); }    \
    } nsp_scope_##number __attribute__((unused))

#elif !defined(__clang__)

#define NSP_ON_LEAVING_(role, name, label, number)                                                 \
    __extension__ __inline__ __attribute__((always_inline)) void nsp_leave_##number(char *nsp_)    \
    {                                                                                              \
        (void)nsp_;                                                                                \
        NSP_POINT_(role, name, label);                                                             \
    }                                                                                              \
    char nsp_scope_##number __attribute__((cleanup(nsp_leave_##number), unused))

#else

/* clang's C has no way to define a function here but in assembly, so this end costs a call. */
#define NSP_ON_LEAVING_(role, name, label, number)                                                 \
    NSP_CALL_ON_LEAVING_(role, name, label, number,                                                \
                         label "." NSP_TEXT_(__LINE__) "." NSP_QUOTE_(number))
#define NSP_CALL_ON_LEAVING_(role, name, label, number, symbol)                                    \
    extern __attribute__((preserve_most, visibility("hidden"))) void nsp_leave_##number(char *)    \
        __asm__(symbol);                                                                           \
    char nsp_scope_##number __attribute__((cleanup(nsp_leave_##number), unused));                  \
    NSP_ASM_(".ifndef " symbol "\n"                                                                \
             ".pushsection .text.nanospan, \"ax\", @progbits\n"                                    \
             ".type " symbol ", @function\n"                                                       \
             symbol ":\n"                                                                          \
             NSP_SOURCE_(role, name, "")                                                           \
             NSP_SITE_(name, label, "", "")                                                        \
             "ret\n"                                                                               \
             ".size " symbol ", . - " symbol "\n"                                                  \
             ".popsection\n"                                                                       \
             ".endif\n")

#endif

/* Any integer but these two unsigned ones fits a signed word. */
#ifdef __cplusplus

extern "C++" {
namespace nsp_probe_ {
template <int Type> struct tag { char size[Type]; };
template <class T> tag<NSP_SIGNED_> type(T);
template <class T> tag<NSP_POINTER_> type(T *);
tag<NSP_POINTER_> type(decltype(nullptr));
tag<NSP_UNSIGNED_> type(unsigned long);
tag<NSP_UNSIGNED_> type(unsigned long long);
tag<NSP_FLOAT_> type(float);
tag<NSP_REAL_> type(double);
tag<NSP_REAL_> type(long double);

#define NSP_WORD_OF_ __attribute__((always_inline)) inline unsigned long word
template <class T> NSP_WORD_OF_(T value) { return static_cast<unsigned long>(value); }
template <class T> NSP_WORD_OF_(T *value) { return reinterpret_cast<unsigned long>(value); }
NSP_WORD_OF_(decltype(nullptr)) { return 0; }
NSP_WORD_OF_(double value)
{
    unsigned long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}
NSP_WORD_OF_(float value)
{
    unsigned bits = 0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}
NSP_WORD_OF_(long double value) { return word(static_cast<double>(value)); }
}
}
#define NSP_TYPE_(x) static_cast<int>(sizeof(::nsp_probe_::type(x)))
#define NSP_WORD_(x) ::nsp_probe_::word(x)

#else

#define NSP_POINTER_CLASS_ 5
#define NSP_IF_REAL_(x, narrow, wide, no)                                                          \
    (__extension__ _Generic((x), float: (narrow), double: (wide), long double: (wide),             \
                            default: (no)))
#define NSP_TYPE_(x)                                                                               \
    NSP_IF_REAL_(x, NSP_FLOAT_, NSP_REAL_,                                                         \
                 _Generic((x), unsigned long: NSP_UNSIGNED_, unsigned long long: NSP_UNSIGNED_,    \
                          default: __builtin_classify_type(x) == NSP_POINTER_CLASS_                \
                                       ? NSP_POINTER_ : NSP_SIGNED_))
#define NSP_WORD_(x)                                                                               \
    NSP_IF_REAL_(x,                                                                                \
                 (unsigned long)((union { float nsp_real; unsigned nsp_bits; }){                   \
                     (float)NSP_IF_REAL_(x, x, 0, 0)}).nsp_bits,                                   \
                 ((union { double nsp_real; unsigned long nsp_bits; }){                            \
                     (double)NSP_IF_REAL_(x, 0, x, 0)}).nsp_bits,                                  \
                 (unsigned long)(x))

#endif

/* clang-format on */

#endif
#endif
