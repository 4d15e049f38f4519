/* What the files behind space.h share: the code objects of an address space, and what has been made
 * of them. */
#pragma once

#include "base/map.h"
#include "translate/space.h"
#include "x86/listing.h"

/* A door leads into a block from elsewhere than its object's own branches. */
enum nsp_door_kind {
    NSP_DOOR_JUMP,   /* In the table of jumps, which returns use too. It logs its place. */
    NSP_DOOR_CALL,   /* Likewise, in that of calls. */
    NSP_DOOR_DIRECT, /* For direct calls. */
    NSP_NO_DOOR,     /* The block itself. */
    NSP_ENTRANCES
};

struct nsp_door {
    uint32_t offset;    /* In the cache, as are all offsets. */
    uint32_t switch_at; /* The byte that is zeroed to shut it. */
    uint32_t next;      /* In its slot's chain, plus 1. */
    bool is_shut;
};

/* A branch that goes to a stub until its target is translated. */
struct nsp_waiting_branch {
    uint32_t field;
    uint32_t next; /* With the same target, plus 1. */
};

/* A restartable sequence, by the end of each of its instructions. */
struct nsp_sequence {
    uint64_t abort;
    uint32_t signature;
};

enum {
    NSP_WINDOW = 16384,
    NSP_LONGEST_INSN = 15,
};

/* Its last instruction may reach past its end. */
struct nsp_window_bytes {
    size_t size;
    uint8_t bytes[NSP_WINDOW + NSP_LONGEST_INSN];
    uint8_t starts[NSP_WINDOW / 8]; /* A bit for each address at which a block does. */
};

struct nsp_object {
    uint64_t start, end;
    uint64_t mapping_end;
    struct nsp_code_origin origin;
    /* It can change with no system call, so each block checks its own bytes. It has one window. */
    bool is_volatile;
    bool is_unreadable;       /* To the process, so that no block could. */
    struct nsp_map windows;   /* By address over NSP_WINDOW. */
    bool *translated;         /* If it is volatile: for each byte of its window. */
    struct nsp_map entrances; /* Their offsets, by nsp_entrance_key. */
    struct nsp_map waiting;   /* The first link plus 1, by the same. */
    struct nsp_map places;    /* Their numbers plus 1, by address. */
    struct nsp_map sequences;
    struct NSP_VECTOR(uint32_t) doors;
};

struct nsp_space {
    int memory;
    uint64_t cache;
    bool is_partial;
    bool is_forked; /* Its objects were another process's until now. */
    struct nsp_code_sink sink;
    struct nsp_cache_header routines;
    uint32_t used, row_count;
    struct NSP_VECTOR(struct nsp_object *) objects; /* The live ones. */
    struct NSP_VECTOR(struct nsp_door) doors;
    struct nsp_map chains; /* The first door plus 1, by the offset of a table's slot. */
    struct NSP_VECTOR(struct nsp_waiting_branch) links;
    struct nsp_cache_answer answer;
};

static inline uint64_t nsp_entrance_key(uint64_t address, enum nsp_door_kind kind)
{
    return address * NSP_ENTRANCES + kind;
}

static inline uint32_t nsp_entrance(const struct nsp_object *object, uint64_t address,
                                    enum nsp_door_kind kind)
{
    return (uint32_t)nsp_map_get(&object->entrances, nsp_entrance_key(address, kind));
}

static inline bool nsp_object_holds(const struct nsp_object *object, uint64_t address)
{
    return address >= object->start && address < object->end;
}

/* Sets `*out` to the one whose present code is at `address`, or NULL if that cannot be run. */
struct nsp_error *nsp_objects_find(struct nsp_space *space, pid_t tid, uint64_t address,
                                   struct nsp_object **out);

/* Shuts the doors of those with code between the two addresses. */
struct nsp_error *nsp_objects_forget(struct nsp_space *space, uint64_t start, uint64_t end);

/* Makes `space`, a plain copy of a struct, own its objects. */
void nsp_objects_copy(struct nsp_space *space);

/* Those whose bytes may come to differ from another process's. */
struct nsp_error *nsp_objects_forget_volatile(struct nsp_space *space);

void nsp_objects_release(struct nsp_space *space);

/* False if there is no instruction that can be translated. The line borrows from the object. */
bool nsp_object_decode(const struct nsp_space *space, struct nsp_object *object, uint64_t address,
                       struct nsp_line *line);

/* The byte of its window's `starts` for an address that it holds. */
uint8_t *nsp_object_marks(const struct nsp_space *space, struct nsp_object *object,
                          uint64_t address);

/* Tells the sink of bytes that are about to be translated. */
void nsp_object_use(const struct nsp_space *space, struct nsp_object *object,
                    const struct nsp_line *lines, size_t count);

/* Notes the restartable sequence whose description the instruction refers to, if it does. */
void nsp_object_find_sequence(const struct nsp_space *space, struct nsp_object *object,
                              const struct nsp_line *line);
