#include "export/gzip.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

#include "text/output.h"

enum {
    GZIP_HEADER = 16, /* Added to the window's bits. */
    MEMORY_LEVEL = 8,
    HARDER_LEVEL = 4,
};

struct nsp_gzip {
    z_stream state;
    struct nsp_output output;
};

struct nsp_gzip *nsp_gzip_begin(FILE *stream)
{
    struct nsp_gzip *gzip = nsp_alloc(1, sizeof *gzip);
    gzip->output.stream = stream;
    if (deflateInit2(&gzip->state, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_HEADER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        nsp_out_of_memory();
    return gzip;
}

void nsp_gzip_try_harder(struct nsp_gzip *gzip)
{
    deflateParams(&gzip->state, HARDER_LEVEL, Z_DEFAULT_STRATEGY);
}

static void compress_input(struct nsp_gzip *gzip, int flush)
{
    do {
        gzip->state.next_out = (Bytef *)nsp_output_reserve(&gzip->output, 1);
        gzip->state.avail_out = (uInt)(NSP_OUTPUT_SIZE - gzip->output.used);
        deflate(&gzip->state, flush);
        nsp_output_commit(&gzip->output, (char *)gzip->state.next_out);
    } while (!gzip->state.avail_out);
}

void nsp_gzip_write(struct nsp_gzip *gzip, const void *data, size_t size)
{
    gzip->state.next_in = data;
    while (size) {
        gzip->state.avail_in = (uInt)NSP_MIN(size, UINT_MAX);
        size -= gzip->state.avail_in;
        compress_input(gzip, Z_NO_FLUSH);
    }
}

void nsp_gzip_end(struct nsp_gzip *gzip)
{
    compress_input(gzip, Z_FINISH);
    nsp_output_flush(&gzip->output);
    deflateEnd(&gzip->state);
    free(gzip);
}
