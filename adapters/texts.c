#include "adapters/texts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REMEMBERED = 512
};

/* For each thread, because the recorder reads threads in any order. */
static __thread uint64_t sent[REMEMBERED];

uint64_t nsp_text_key(const char *text)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    size_t size = strlen(text);
    uint64_t key = size * odd + 1;
    for (size_t at = 0; at < size; at += sizeof key) {
        uint64_t word = 0;
        memcpy(&word, text + at, size - at < sizeof word ? size - at : sizeof word);
        key = (key ^ word) * odd;
        key ^= key >> 32;
    }
    return key;
}

uint64_t nsp_send_keyed_text(const char *text, uint64_t key)
{
    if (sent[key % REMEMBERED] == key)
        return key;
    size_t length = strnlen(text, NSP_LONGEST_TEXT);
    for (size_t offset = 0; offset <= length; offset += NSP_TEXT_PIECE) {
        uint64_t words[NSP_TEXT_PIECE / sizeof key] = {0};
        memcpy(words, text + offset,
               length - offset < sizeof words ? length - offset : sizeof words);
        NSP_FIRE(NSP_TELLS_TEXT, "text", "key, offset, a, b, c, d, e, f", key, offset, words[0],
                 words[1], words[2], words[3], words[4], words[5]);
    }
    sent[key % REMEMBERED] = key;
    return key;
}

void nsp_send_note(const char *format, ...)
{
    char *note = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&note, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    uint64_t key = nsp_send_text(note);
    free(note);
    NSP_FIRE(NSP_TELLS_NOTE, "note", "key", key);
}
