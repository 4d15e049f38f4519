#include "export/protobuf.h"

void nsp_proto_end_long(struct nsp_bytes *bytes, size_t start)
{
    uint8_t varint[NSP_LONGEST_VARINT];
    size_t size = bytes->count - start;
    size_t width = (size_t)(nsp_write_varint(varint, size) - varint);
    NSP_RESERVE(bytes, width);
    uint8_t *place = bytes->items + start - 1;
    memmove(place + width, place + 1, size);
    memcpy(place, varint, width);
    bytes->count += width - 1;
}
