/* What an adapter is made of: wrappers, which the recorder puts in the place of a runtime's
 * functions, and probes that begin and end spans. An adapter does not link its runtime, and does
 * nothing in a process that is not recorded. Each also compiles adapter.c. */
#pragma once

#include <nanospan/probe.h>

#include "trace/parallel.h"

#define NSP_FOR_RECORDER __attribute__((visibility("protected")))

/* Defines the pointer nsp_original_NAME to the runtime's function, which stays NULL if there is
 * none. It is set by the time that the adapter's constructors run. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define NSP_ORIGINAL(type, name) NSP_FOR_RECORDER __typeof__(type) *nsp_original_##name

/* Heads the definition of the function that takes all calls of NAME, and of its aliases that have
 * no wrapper of their own. A shared runtime's calls of itself reach only an inner one. */
#define NSP_WRAPPER(result, name, ...) NSP_WRAPPER_(result, nsp_wrapper_##name, __VA_ARGS__)
#define NSP_INNER_WRAPPER(result, name, ...)                                                       \
    NSP_WRAPPER_(result, nsp_inner_wrapper_##name, __VA_ARGS__)

/* A span lies in the innermost open call. It ends at the next end of its name, which may be in
 * another function, or else with that call. Names are string literals. */
#define NSP_SPAN_BEGIN(class, name) NSP_POINT_(NSP_TEXT_(class), name, name)
#define NSP_SPAN_END(name) NSP_POINT_(NSP_TEXT_(NSP_SPAN_ENDS), name, name)

/* If the innermost call is a span of the adapter's, a throw or a longjmp has left it. */
#define NSP_SPAN_ABANDON() NSP_POINT_(NSP_TEXT_(NSP_SPAN_ABANDONED), "abandon", "abandon")

/* A sentence, as a string literal, for every view to show: of something that is not recorded. */
#define NSP_NOTE(text) NSP_POINT_(NSP_TEXT_(NSP_TELLS_NOTE), text, "note")

/* With one to eight arguments, each named by its expression. */
#define NSP_SPAN_BEGIN_DATA(class, name, ...) NSP_FIRE(class, name, #__VA_ARGS__, __VA_ARGS__)

/* A probe of any role. `words` names its data, with commas between. */
#define NSP_FIRE(role, name, words, ...)                                                           \
    NSP_NINTH_(__VA_ARGS__, NSP_DATA8_, NSP_DATA7_, NSP_DATA6_, NSP_DATA5_, NSP_DATA4_,            \
               NSP_DATA3_, NSP_DATA2_, NSP_DATA1_, 0)                                              \
    (NSP_TEXT_(role), name, name, words, __VA_ARGS__)
#define NSP_PLAIN_PROBE 2

/* The rest is private. */

#define NSP_WRAPPER_(result, symbol, ...)                                                          \
    NSP_FOR_RECORDER result symbol(__VA_ARGS__);                                                   \
    result symbol(__VA_ARGS__)

#define NSP_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth

#define NSP_OPERANDS5_ "%c0@%1 %c3@%4 %c6@%7 %c9@%10 %c12@%13"
#define NSP_TYPES5_ "%c2, %c5, %c8, %c11, %c14, "
#define NSP_FIVE_(a, b, c, d, e)                                                                   \
    NSP_DATUM_(a), NSP_DATUM_(b), NSP_DATUM_(c), NSP_DATUM_(d), NSP_DATUM_(e)
#define NSP_DATA5_(role, name, label, texts, a, b, c, d, e)                                        \
    NSP_EMIT_(role, name, label, texts, NSP_OPERANDS5_, NSP_TYPES5_, NSP_FIVE_(a, b, c, d, e))
#define NSP_DATA6_(role, name, label, texts, a, b, c, d, e, f)                                     \
    NSP_EMIT_(role, name, label, texts, NSP_OPERANDS5_ " %c15@%16", NSP_TYPES5_ "%c17, ",          \
              NSP_FIVE_(a, b, c, d, e), NSP_DATUM_(f))
#define NSP_DATA7_(role, name, label, texts, a, b, c, d, e, f, g)                                  \
    NSP_EMIT_(role, name, label, texts, NSP_OPERANDS5_ " %c15@%16 %c18@%19",                       \
              NSP_TYPES5_ "%c17, %c20, ", NSP_FIVE_(a, b, c, d, e), NSP_DATUM_(f), NSP_DATUM_(g))
#define NSP_DATA8_(role, name, label, texts, a, b, c, d, e, f, g, h)                               \
    NSP_EMIT_(role, name, label, texts, NSP_OPERANDS5_ " %c15@%16 %c18@%19 %c21@%22",              \
              NSP_TYPES5_ "%c17, %c20, %c23, ", NSP_FIVE_(a, b, c, d, e), NSP_DATUM_(f),           \
              NSP_DATUM_(g), NSP_DATUM_(h))
