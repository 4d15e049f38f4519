/* An input is a perf.data file or a bundle's JSON, and then the files that go with it. Each of
 * those follows the separator and a line with its name. */
#include "commands.h"
#include "mutations.h"

#define SEPARATOR "\n--8<-- "
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_"

struct member {
    char name[32];
    size_t start, size;
};
struct members NSP_VECTOR(struct member);

static struct members split(const uint8_t *data, size_t size)
{
    struct members members = {0};
    struct member member = {.name = "source"};
    for (const uint8_t *mark;
         (mark = memmem(data + member.start, size - member.start, SEPARATOR, strlen(SEPARATOR)));) {
        member.size = (size_t)(mark - data) - member.start;
        NSP_PUSH(&members, member);
        member = (struct member){.start = (size_t)(mark - data) + strlen(SEPARATOR)};
        memcpy(member.name, data + member.start,
               NSP_MIN(size - member.start, sizeof member.name - 1));
        member.name[strspn(member.name, NAME_LETTERS)] = 0;
        member.start = NSP_MIN(member.start + strlen(member.name) + 1, size);
    }
    member.size = size - member.start;
    NSP_PUSH(&members, member);
    return members;
}

void fuzz_import(struct nsp_reader input)
{
    NSP_AUTO_VECTOR struct members members = split(input.data, input.size);
    NSP_EACH (member, &members)
        if (*member->name && *member->name != '.')
            fuzz_write(member->name, nsp_reader_over(input.data + member->start, member->size));
    /* What it writes must open. */
    if (!fuzz_command("import source --sysroot . -o imported"))
        FUZZ_CHECK(!fuzz_command("info imported") && !fuzz_command("report imported"));
}

void fuzz_mutate_import(struct nsp_bytes *input, struct fuzz_dice *dice)
{
    NSP_AUTO_VECTOR struct members members = split(input->items, input->count);
    const struct member *member = &members.items[fuzz_roll(dice, members.count)];
    if (!strcmp(member->name, "program")) /* That has its own target. */
        member = members.items;
    /* The headers are a small part of a file, and come first. */
    size_t size = fuzz_one_in(dice, 3) ? NSP_MIN(member->size, 1024) : member->size;
    if (fuzz_one_in(dice, 4))
        fuzz_mutate_range(input, member->start, member->size, dice);
    else
        fuzz_mutate_in_place(input->items + member->start, size, dice);
}
