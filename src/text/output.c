#include "text/output.h"

const char nsp_digit_pairs[201] =
    "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
    "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
    "8081828384858687888990919293949596979899";

const uint64_t nsp_powers_of_ten[NSP_MOST_DIGITS] = {
    (uint64_t)1e0,  (uint64_t)1e1,  (uint64_t)1e2,  (uint64_t)1e3,  (uint64_t)1e4,
    (uint64_t)1e5,  (uint64_t)1e6,  (uint64_t)1e7,  (uint64_t)1e8,  (uint64_t)1e9,
    (uint64_t)1e10, (uint64_t)1e11, (uint64_t)1e12, (uint64_t)1e13, (uint64_t)1e14,
    (uint64_t)1e15, (uint64_t)1e16, (uint64_t)1e17, (uint64_t)1e18, (uint64_t)1e19};

void nsp_output_flush(struct nsp_output *output)
{
    fwrite_unlocked(output->buffer, 1, output->used, output->stream);
    output->flushed += output->used;
    output->used = 0;
}

void nsp_output_spill(struct nsp_output *output, const void *data, size_t size)
{
    for (const char *rest = data; size;) {
        size_t part = NSP_MIN(size, NSP_OUTPUT_SIZE);
        nsp_output_flush(output);
        memcpy(output->buffer, rest, part);
        output->used = part;
        rest += part;
        size -= part;
    }
}
