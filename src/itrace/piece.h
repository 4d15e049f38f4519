/* An instruction trace, in the form in which every source hands it over. It holds only what the
 * code does not tell: the outcomes of branches, and the places that indirect ones lead to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NSP_NO_MODULE UINT32_MAX

/* Bytes that did not change while they ran: a file's executable mapping, or some generated code.
 * Code that changes is a new object, so objects may overlap, and a reader needs no address space.
 */
struct nsp_code_object {
    uint64_t start, end; /* Addresses in the process. */
    uint32_t module;     /* The trace's, or NSP_NO_MODULE. */
    uint64_t bias;       /* Of that module. */
};

/* What happened between two instructions. Traces hold these numbers. */
enum nsp_note_kind {
    NSP_NOTE_TIME,        /* `value` is the step. Times between two are interpolated. */
    NSP_NOTE_CPU,         /* The thread goes on on CPU `value`. */
    NSP_NOTE_INTERRUPTED, /* By signal `value`, whose handler comes next; or if 0, by the kernel. */
    NSP_NOTE_FILTERED,    /* What comes next was not asked for, and runs untraced. */
    NSP_NOTE_SYNC,        /* A synchronisation point, at offset `value` of the imported data. */
    NSP_NOTE_GAP,         /* Instructions are missing here, and `text` says why. */
    NSP_NOTE_HELD, /* Of the time up to the next NSP_NOTE_TIME, `value` steps were the tracer's. */
};

/* The value of NSP_NOTE_FILTERED where the stack pointer has risen above every traced call. */
#define NSP_CALL_HAS_ENDED 1

struct nsp_note {
    uint64_t after; /* This many of the piece's instructions. */
    uint64_t value;
    uint32_t kind; /* enum nsp_note_kind */
    const char *text;
};

/* Instructions that one thread ran in a row. A *place* is an address in a code object, and the
 * first is where the piece starts. From there, by its enum nsp_flow:
 *
 *   - a conditional branch, a loop or an xbegin takes the next outcome, 1 if it went to its target;
 *   - a return, an indirect or far jump or call, a system call or a trap takes the next place;
 *   - so does any other instruction, after its outcome if it has one, whose successor lies outside
 *     the code object.
 *
 * The last instruction need take nothing, and whatever is left over is ignored. A repeated string
 * instruction counts once, and one that faults counts too. The next piece may start anywhere, and
 * unless a note says otherwise, it is where this one's last instruction led. A piece with no
 * instruction needs no place. All is borrowed. */
struct nsp_piece {
    uint64_t instructions;
    const uint64_t *outcomes; /* From the lowest bit up. Bits past the count are 0. */
    size_t outcome_count;
    const uint32_t *places;
    size_t place_count;
    const struct nsp_note *notes; /* In order. */
    size_t note_count;
};

/* Whether a signal has come since the thread's last instruction, given that for the pieces before.
 * If no other follows, the signal ended the thread. */
static inline bool nsp_piece_ends_at_signal(const struct nsp_piece *piece, bool was_at_signal)
{
    for (size_t i = piece->note_count; i-- > 0 && piece->notes[i].after == piece->instructions;)
        if (piece->notes[i].kind == NSP_NOTE_INTERRUPTED && piece->notes[i].value)
            return true;
    return was_at_signal && !piece->instructions;
}
