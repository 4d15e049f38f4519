/* zstd [KILOBYTES]: compresses generated text at several levels, and restores it. */
#include <string.h>
#include <zstd.h>

#include "workload.h"

CALLED void generate_text(char *text, size_t size)
{
    uint64_t random = 1;
    for (size_t at = 0; at < size;) {
        /* A word's number seeds its letters, and low numbers are the common ones. */
        uint32_t vocabulary = 1 + next_random(&random) % 5000;
        uint64_t word = next_random(&random) % vocabulary;
        for (uint32_t letters = 2 + next_random(&word) % 8; letters && at < size; letters--)
            text[at++] = (char)('a' + next_random(&word) % 26);
        if (at < size)
            text[at++] = ' ';
    }
}

CALLED void round_trip(const char *text, size_t size, int level)
{
    size_t capacity = ZSTD_compressBound(size);
    char *packed = allocate(capacity), *restored = allocate(size + 1);
    size_t packed_size = ZSTD_compress(packed, capacity, text, size, level);
    if (ZSTD_isError(packed_size))
        die(ZSTD_getErrorName(packed_size));
    if (ZSTD_decompress(restored, size, packed, packed_size) != size ||
        memcmp(text, restored, size) != 0)
        die("the text changed");
    printf("level %d: %zu bytes\n", level, packed_size);
    free(packed);
    free(restored);
}

int main(int argc, char **argv)
{
    static const int levels[] = {1, 3, 5, 7, 9, 13, 17};
    size_t size = (size_t)count_argument(argc, argv, 1, 1000) * 1000;
    char *text = allocate(size + 1);
    generate_text(text, size);
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++)
        round_trip(text, size, levels[i]);
    free(text);
    return 0;
}
