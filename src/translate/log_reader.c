#include "translate/log_reader.h"

#include <immintrin.h>

enum {
    LOG_BYTES = NSP_LOG_MARKS,
    LOG_PLACES = LOG_BYTES / 2 + NSP_LOG_SIZE / 64, /* However the program scribbles on it. */
    LOG_MARKS = (NSP_LOG_SIZE - NSP_LOG_MARKS) / sizeof(struct nsp_cache_mark),
    STRIDE = 64,
    LONGEST_PLACE = 8,
};

static const char *const gap_texts[NSP_GAPS] = {
    [NSP_GAP_NONE] = "the program wrote over its log",
    [NSP_GAP_UNRECORDED] = "the recording ended",
    [NSP_GAP_UNKNOWN_INSTRUCTION] =
        "the process runs untraced from an instruction that is unknown, far or uses GS",
    [NSP_GAP_TAKES_OVER] =
        ("the process runs untraced from where it took the GS base, the trap flag, a shadow "
         "stack or its own system calls, checked alignment, or forbade reading the clock"),
    [NSP_GAP_SECCOMP] = "the process runs untraced from where it installed a seccomp filter",
    [NSP_GAP_CACHE_FULL] = "the process runs untraced, since its translated code has filled 192 MB",
    [NSP_GAP_THREADS] = "the process runs untraced, since over 896 threads were alive",
    [NSP_GAP_HANDLERS] = "the process runs untraced, since it has had over 960 signal handlers",
    [NSP_GAP_UNREADABLE] = "the process runs untraced, since it does not let itself be inspected",
    [NSP_GAP_UNSEEN_CHANGES] = ("the process runs untraced, since its code could change unseen, "
                                "through /proc/self/mem or in shared memory that it cannot read"),
    [NSP_GAP_SEQUENCES] = "the process runs untraced, since its rseq areas are not thread-local",
    [NSP_GAP_STOPPED] = "the process runs untraced from where its own child stopped its threads",
    [NSP_GAP_NOT_CODE] = "the thread ran code that is in no executable mapping",
};

struct reading {
    const struct nsp_cache_log *log;
    const struct nsp_log_listener *listener;
    size_t bytes_read;
    uint64_t is_in_place; /* The last byte that was read. */
    uint32_t highest_place;
    struct nsp_piece piece;
    uint64_t outcomes[LOG_BYTES / 64 + 2];
    uint32_t places[LOG_PLACES];
    struct nsp_note notes[2 * LOG_MARKS + 2];
};

__attribute__((target("bmi2"))) static inline uint64_t gather_at_once(uint64_t bits, uint64_t mask)
{
    return _pext_u64(bits, mask);
}

static inline uint64_t gather_one_by_one(uint64_t bits, uint64_t mask)
{
    uint64_t gathered = 0;
    for (unsigned at = 0; mask; mask &= mask - 1)
        gathered |= (bits >> __builtin_ctzll(mask) & 1) << at++;
    return gathered;
}

typedef uint64_t gatherer(uint64_t bits, uint64_t mask);

__attribute__((always_inline)) static inline void
take_places(struct reading *reading, const uint8_t *bytes, uint64_t in_place, gatherer *gather)
{
    const uint64_t digits = UINT64_C(0x0101010101010101) * NSP_LOG_COUNT;
    uint64_t starts = in_place & ~(in_place << 1 | reading->is_in_place);
    reading->is_in_place = in_place >> 63;
    uint32_t *out = reading->places + reading->piece.place_count;
    uint32_t highest = reading->highest_place;
    for (; starts; starts &= starts - 1) {
        uint64_t word;
        memcpy(&word, bytes + __builtin_ctzll(starts), sizeof word);
        uint32_t place = (uint32_t)gather(word, digits);
        place &= (int8_t)(word >> 32) >= NSP_LOG_PLACE ? UINT32_MAX : 0xffffff;
        highest = NSP_MAX(highest, place);
        *out++ = place;
    }
    reading->highest_place = highest;
    reading->piece.place_count = (size_t)(out - reading->places);
}

/* It looks up to LONGEST_PLACE bytes further. */
__attribute__((always_inline)) static inline void
take_stride(struct reading *reading, const uint8_t *bytes, gatherer *gather)
{
    const __m128i most = _mm_set1_epi8(NSP_LOG_COUNT);
    uint64_t branches = 0;
    uint64_t taken = 0;
    __m128i counts = _mm_setzero_si128(); /* Four of them fit in a byte. */
#pragma GCC unroll 4
    for (size_t at = 0; at < STRIDE; at += sizeof counts) {
        __m128i some = _mm_loadu_si128((const __m128i *)(bytes + at));
        branches |= (uint64_t)(uint32_t)_mm_movemask_epi8(some) << at;
        taken |= (uint64_t)(uint32_t)_mm_movemask_epi8(_mm_add_epi8(some, some)) << at;
        counts = _mm_add_epi8(counts, _mm_andnot_si128(_mm_cmpgt_epi8(some, most), some) & most);
    }
    counts = _mm_sad_epu8(counts, _mm_setzero_si128());
    reading->piece.instructions +=
        (uint64_t)(_mm_cvtsi128_si32(counts) + _mm_extract_epi16(counts, 4));
    uint64_t outcomes = gather(taken, branches);
    size_t at = reading->piece.outcome_count;
    reading->outcomes[at / 64] |= outcomes << at % 64;
    reading->outcomes[at / 64 + 1] = outcomes >> 1 >> (63 - at % 64);
    reading->piece.outcome_count += (size_t)__builtin_popcountll(branches);
    take_places(reading, bytes, taken & ~branches, gather);
}

__attribute__((always_inline)) static inline void take_strides(struct reading *reading, size_t end,
                                                               gatherer *gather)
{
    size_t at = reading->bytes_read;
    for (; at + STRIDE + LONGEST_PLACE <= end; at += STRIDE) {
        __builtin_prefetch(reading->log->bytes + at + 2048); /* From another core's cache. */
        take_stride(reading, reading->log->bytes + at, gather);
    }
    uint8_t rest[2 * STRIDE + LONGEST_PLACE] = {0};
    memcpy(rest, reading->log->bytes + at, end - at);
    for (size_t i = 0; at + i < end; i += STRIDE)
        take_stride(reading, rest + i, gather);
}

__attribute__((target("bmi,bmi2,popcnt,avx"))) static void take_quickly(struct reading *reading,
                                                                        size_t end)
{
    take_strides(reading, end, gather_at_once);
}

static void take_bytes(struct reading *reading, size_t end)
{
    end = NSP_MIN(end, LOG_BYTES);
    if (end <= reading->bytes_read)
        return;
    reading->is_in_place = 0;
    if (__builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx"))
        take_quickly(reading, end);
    else
        take_strides(reading, end, gather_one_by_one);
    reading->bytes_read = end;
}

static void add_note(struct reading *reading, enum nsp_note_kind kind, uint64_t value,
                     const char *text)
{
    reading->notes[reading->piece.note_count++] =
        (struct nsp_note){reading->piece.instructions, value, kind, text};
}

static void end_piece(struct reading *reading)
{
    struct nsp_piece *piece = &reading->piece;
    bool is_damaged = piece->place_count ? reading->highest_place >= reading->listener->place_count
                                         : piece->instructions;
    if (is_damaged) {
        piece->instructions = piece->outcome_count = piece->place_count = piece->note_count = 0;
        add_note(reading, NSP_NOTE_GAP, 0, gap_texts[NSP_GAP_NONE]);
    }
    reading->listener->take_piece(reading->listener->context, piece);
    piece->instructions = piece->outcome_count = piece->place_count = piece->note_count = 0;
    reading->outcomes[0] = reading->highest_place = 0;
}

static void take_mark(struct reading *reading, struct nsp_cache_mark mark, uint64_t *step)
{
    uint64_t before = *step;
    *step = NSP_MAX(reading->listener->step_at(reading->listener->context, mark.ticks), before);
    take_bytes(reading, mark.bytes);
    bool ends_piece = mark.kind >= NSP_MARK_BREAK;
    reading->piece.instructions += ends_piece ? mark.done : 0;
    if (mark.kind == NSP_MARK_HELD && before)
        add_note(reading, NSP_NOTE_HELD, *step - before, NULL);
    add_note(reading, NSP_NOTE_TIME, *step, NULL);
    if (mark.kind == NSP_MARK_SIGNAL)
        add_note(reading, NSP_NOTE_INTERRUPTED, mark.value, NULL);
    if (mark.kind == NSP_MARK_RETURNED)
        add_note(reading, NSP_NOTE_FILTERED, NSP_CALL_HAS_ENDED, NULL);
    if (mark.kind == NSP_MARK_GAP)
        add_note(reading, NSP_NOTE_GAP, 0,
                 gap_texts[mark.value < NSP_GAPS ? mark.value : NSP_GAP_NONE]);
    if (ends_piece)
        end_piece(reading);
}

/* A block's byte is written as it begins, so only a system call's is sure to have run. */
static void take_tail(struct reading *reading, struct nsp_cache_mark last)
{
    size_t start = reading->bytes_read;
    size_t count = strnlen((const char *)reading->log->bytes + start, LOG_BYTES - start);
    bool is_in_syscall = last.kind == NSP_MARK_SYSCALL && count == 1;
    bool is_cut = count && !is_in_syscall;
    bool ends_in_block = is_cut && (int8_t)reading->log->bytes[start + count - 1] < NSP_LOG_PLACE;
    take_bytes(reading, start + count - ends_in_block);
    if (is_cut)
        add_note(reading, NSP_NOTE_GAP, 0,
                 "the thread was ended here, or up to 63 instructions later");
    end_piece(reading);
}

void nsp_log_read(const struct nsp_cache_log *log, bool abandoned, uint64_t *step,
                  const struct nsp_log_listener *listener)
{
    struct reading reading; /* Too large to clear. */
    reading.log = log;
    reading.listener = listener;
    reading.bytes_read = reading.outcomes[0] = reading.highest_place = 0;
    reading.piece = (struct nsp_piece){
        .outcomes = reading.outcomes, .places = reading.places, .notes = reading.notes};
    struct nsp_cache_mark last = {0};
    for (size_t i = 0; i < LOG_MARKS && NSP_LOAD(log->marks[i].kind); i++) {
        last = log->marks[i];
        take_mark(&reading, last, step);
    }
    if (abandoned)
        take_tail(&reading, last);
    else
        end_piece(&reading);
}

void nsp_log_clear(struct nsp_cache_log *log)
{
    memset(log->bytes, 0, strnlen((const char *)log->bytes, LOG_BYTES));
    for (size_t i = 0; i < LOG_MARKS && log->marks[i].kind; i++)
        log->marks[i].kind = 0;
}

bool nsp_log_is_damaged(const struct nsp_piece *piece)
{
    for (size_t i = 0; i < piece->note_count; i++)
        if (piece->notes[i].text == gap_texts[NSP_GAP_NONE])
            return true;
    return false;
}

bool nsp_log_gap_ends_process(const struct nsp_note *gap)
{
    for (size_t kind = 0; kind < NSP_GAPS; kind++)
        if (gap->text == gap_texts[kind])
            return kind != NSP_GAP_NONE && kind != NSP_GAP_UNRECORDED && kind != NSP_GAP_NOT_CODE;
    return false;
}
