/* Compresses into a stream. Write errors stay in that. */
#pragma once

#include <stdio.h>

struct nsp_gzip;

struct nsp_gzip *nsp_gzip_begin(FILE *stream);

/* Before any data: for an eighth less output, in two thirds more time. */
void nsp_gzip_try_harder(struct nsp_gzip *gzip);

void nsp_gzip_write(struct nsp_gzip *gzip, const void *data, size_t size);

/* Writes the rest, and frees it. */
void nsp_gzip_end(struct nsp_gzip *gzip);
