"""Takes a trace file apart as docs/trace-format.md says, with none of nanospan's code."""

import ctypes
import io
import struct

CATALOG, PARTS = 1, 32


def number(stream):
    value = shift = 0
    while True:
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value


def pairs(data):
    """Blocks and records are both a number, a size and that many bytes."""
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield number(stream), stream.read(number(stream))


def unpack(size, stored):
    if size == len(stored):
        return stored
    block = ctypes.create_string_buffer(size)
    sizes = ctypes.c_size_t(size), ctypes.c_size_t(len(stored))
    assert ctypes.CDLL("libzstd.so.1").ZSTD_decompress(block, sizes[0], stored, sizes[1]) == size
    return block.raw


def chunks(data):
    """The type and the blocks of each. Of a merged file, only the list of its parts."""
    assert data.startswith(b"NANOSPAN")
    offset, kind = 12, 0
    while offset < len(data) and kind != PARTS:
        kind, size = struct.unpack_from("<II", data, offset)
        offset += 16 + size
        yield kind, [unpack(*block) for block in pairs(data[offset - size : offset])]


def record_tags(data):
    return {tag for kind, blocks in chunks(data) if kind == CATALOG for tag, _ in pairs(blocks[0])}
