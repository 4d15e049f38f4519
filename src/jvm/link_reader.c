#include "jvm/link_reader.h"

#include "process/memory.h"

#define MOST_STUBS (1 << 18)

/* False if the agent is not loaded there, or not yet. */
static bool read_link(const struct nsp_jvm_link_reader *reader, struct nsp_jvm_link *link)
{
    return reader->address && nsp_jvm_copy(reader->memory, reader->address, link, sizeof *link) &&
           link->magic == NSP_JVM_LINK_MAGIC;
}

bool nsp_jvm_link_tell(const struct nsp_jvm_link_reader *reader, uint64_t ns)
{
    struct nsp_jvm_link link;
    if (!read_link(reader, &link))
        return false;
    if (!ns || ns > link.unwound_ns)
        nsp_error_destroy(nsp_memory_write(
            reader->memory, reader->address + offsetof(struct nsp_jvm_link, unwound_ns), &ns,
            sizeof ns));
    return true;
}

static void read_new_stubs(struct nsp_jvm_link_reader *reader)
{
    struct nsp_jvm_link link;
    if (!read_link(reader, &link))
        return;
    struct nsp_jvm_stub stub = {.older = link.newest_stub};
    while (stub.older != reader->newest_stub && reader->stubs.count < MOST_STUBS &&
           nsp_jvm_copy(reader->memory, stub.older, &stub, sizeof stub)) {
        stub.name[sizeof stub.name - 1] = 0;
        NSP_PUSH(&reader->stubs, stub);
    }
    reader->newest_stub = link.newest_stub;
}

const char *nsp_jvm_link_stub_name(struct nsp_jvm_link_reader *reader, uint64_t address)
{
    read_new_stubs(reader);
    const struct nsp_jvm_stub *best = NULL;
    NSP_EACH (stub, &reader->stubs)
        if (address >= stub->start && address < stub->end &&
            (!best || stub->end - stub->start < best->end - best->start))
            best = stub;
    return best ? best->name : NULL;
}

void nsp_jvm_link_reader_deinit(struct nsp_jvm_link_reader *reader)
{
    NSP_RELEASE(&reader->stubs);
}
