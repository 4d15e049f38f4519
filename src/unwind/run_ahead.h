/* Unwinds code that has no unwind tables, from any instruction. It finds a way from there to a
 * place where the frame's shape is known, such as a `ret`, and plays the moves along it on the
 * sample. Which way does not matter, since code keeps its stack in order on all of them. */
#pragma once

#include "binary/elf.h"
#include "unwind/cursor.h"
#include "x86/moves.h"

/* From worst to best. A search takes the nearest of the last two, else the best of the others. */
enum nsp_way_end {
    NSP_WAY_NONE,
    NSP_WAY_EXIT,     /* A direct jump out of the code. */
    NSP_WAY_INDIRECT, /* A jump through a register or memory. */
    NSP_WAY_LANDMARK,
    NSP_WAY_RETURN,
};

struct nsp_way {
    struct nsp_register_move *moves; /* For the caller to free. */
    uint32_t count;
    uint8_t end;          /* enum nsp_way_end */
    int8_t jump_register; /* If the last instruction jumps through one; else NSP_NO_REGISTER. */
};

struct nsp_way_search {
    int memory; /* Reads the code at its addresses. */
    struct nsp_range code;
    unsigned most_instructions;
    /* Whether a way may end just before this instruction. May be NULL. */
    bool (*is_landmark)(const void *context, const struct nsp_line *line);
    const void *context;
};

struct nsp_way nsp_way_find(const struct nsp_way_search *search, uint64_t from);

/* A thread as it will be. */
struct nsp_future {
    struct nsp_unwind_cursor cursor;
    unsigned store_count;
    struct {
        uint64_t address, value;
        bool is_known;
    } stores[64]; /* More than these make all of the stack unknown. */
};

void nsp_future_init(struct nsp_future *future, const struct nsp_unwind_cursor *cursor);
void nsp_future_play(struct nsp_future *future, const struct nsp_way *way);

/* `number` is as instructions encode it. */
bool nsp_future_register(const struct nsp_future *future, unsigned number, uint64_t *value);
bool nsp_future_read(const struct nsp_future *future, uint64_t address, uint64_t *word);

/* Drops `depth` bytes from the stack, and returns to the address above them. */
bool nsp_future_return(struct nsp_future *future, uint64_t depth);
