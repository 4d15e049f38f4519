#include "machine/machine.h"

#define MOST_CHANGES_AHEAD 1024

void nsp_machine_add(struct nsp_machine *machine, struct nsp_change change)
{
    change.order = (uint32_t)machine->changes.count;
    NSP_PUSH(&machine->changes, change);
    if (change.kind != NSP_CHANGE_MAP && !nsp_map_get(&machine->pids, change.tid))
        nsp_map_put(&machine->pids, change.tid, change.pid + UINT64_C(1));
}

static int by_time(const void *left, const void *right)
{
    const struct nsp_change *a = left, *b = right;
    return a->ns != b->ns ? NSP_COMPARE(a->ns, b->ns) : NSP_COMPARE(a->order, b->order);
}

void nsp_machine_sort(struct nsp_machine *machine)
{
    NSP_SORT(&machine->changes, by_time);
}

struct nsp_space *nsp_machine_space(struct nsp_machine *machine, uint32_t pid, bool create)
{
    struct nsp_space *space = nsp_map_get_pointer(&machine->spaces, pid);
    if (!space && create) {
        space = nsp_alloc(1, sizeof *space);
        space->pid = pid;
        nsp_map_put(&machine->spaces, pid, (uintptr_t)space);
    }
    return space;
}

/* The index of the first mapping that ends above `address`. */
static size_t first_above(const struct nsp_space *space, uint64_t address)
{
    const struct nsp_foreign_mapping *all = space->mappings.items;
    size_t at = nsp_last_at_most(all, space->mappings.count, sizeof *all, address);
    return at + (at < space->mappings.count && all[at].end <= address);
}

static struct nsp_foreign_mapping part_of(struct nsp_foreign_mapping mapping, uint64_t start,
                                          uint64_t end)
{
    mapping.offset += start - mapping.start;
    mapping.start = start;
    mapping.end = end;
    return mapping;
}

static void overlay(struct nsp_space *space, struct nsp_foreign_mapping mapping)
{
    NSP_RESERVE(&space->mappings, 2);
    struct nsp_foreign_mapping *all = space->mappings.items, parts[3];
    size_t count = space->mappings.count, first = first_above(space, mapping.start), past = first;
    while (past < count && all[past].start < mapping.end)
        past++;
    size_t part_count = 0;
    if (first < past && all[first].start < mapping.start)
        parts[part_count++] = part_of(all[first], all[first].start, mapping.start);
    parts[part_count++] = mapping;
    if (first < past && all[past - 1].end > mapping.end)
        parts[part_count++] = part_of(all[past - 1], mapping.end, all[past - 1].end);
    memmove(all + first + part_count, all + past, (count - past) * sizeof *all);
    memcpy(all + first, parts, part_count * sizeof *all);
    space->mappings.count = count - (past - first) + part_count;
    nsp_map_deinit(&space->cache);
}

static void map(const struct nsp_machine *machine, struct nsp_space *space,
                struct nsp_foreign_mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    NSP_AUTO_VECTOR struct NSP_VECTOR(struct nsp_foreign_mapping) contested = {0};
    for (size_t i = first_above(space, mapping.start);
         machine->timeless && i < space->mappings.count; i++) {
        const struct nsp_foreign_mapping *old = &space->mappings.items[i];
        if (old->start >= mapping.end)
            break;
        if (old->binary != mapping.binary ||
            old->start - old->offset != mapping.start - mapping.offset)
            NSP_PUSH(&contested, {.start = NSP_MAX(old->start, mapping.start),
                                  .end = NSP_MIN(old->end, mapping.end)});
    }
    overlay(space, mapping);
    NSP_EACH (part, &contested)
        overlay(space, *part);
}

static void empty(struct nsp_space *space)
{
    NSP_RELEASE(&space->mappings);
    nsp_map_deinit(&space->cache);
}

static void apply_fork(struct nsp_machine *machine, struct nsp_space *space,
                       const struct nsp_change *change)
{
    uint64_t name = nsp_map_get(&machine->names, change->parent.tid);
    if (name)
        nsp_map_put(&machine->names, change->tid, name);
    const struct nsp_space *parent = nsp_machine_space(machine, change->parent.pid, true);
    if (parent == space)
        return;
    if (!machine->timeless)
        empty(space);
    NSP_EACH (mapping, &parent->mappings)
        map(machine, space, *mapping);
}

void nsp_machine_apply(struct nsp_machine *machine, const struct nsp_change *change)
{
    struct nsp_space *space = nsp_machine_space(machine, change->pid, true);
    if (change->kind == NSP_CHANGE_MAP)
        map(machine, space, change->mapping);
    else if (change->kind == NSP_CHANGE_FORK)
        apply_fork(machine, space, change);
    else if (change->kind == NSP_CHANGE_EXIT && change->pid == change->tid)
        nsp_map_deinit(&space->cache); /* Only to save memory: other threads may go on. */
    else if (change->kind != NSP_CHANGE_EXIT && change->name)
        nsp_map_put(&machine->names, change->tid, (uintptr_t)change->name);
    if (change->kind == NSP_CHANGE_EXEC && !machine->timeless)
        empty(space);
}

void nsp_machine_advance(struct nsp_machine *machine, uint64_t ns)
{
    while (machine->applied < machine->changes.count &&
           (machine->timeless || machine->changes.items[machine->applied].ns <= ns))
        nsp_machine_apply(machine, &machine->changes.items[machine->applied++]);
}

static const struct nsp_foreign_mapping *find(const struct nsp_space *space, uint64_t address)
{
    size_t at = first_above(space, address);
    bool found = at < space->mappings.count && space->mappings.items[at].start <= address;
    return found ? &space->mappings.items[at] : NULL;
}

const struct nsp_foreign_mapping *nsp_machine_mapping(struct nsp_machine *machine,
                                                      struct nsp_space *space, uint64_t address)
{
    const struct nsp_foreign_mapping *found = find(space, address);
    if (found)
        return found;
    /* A trace's clock lags between its ticks, so the mapping may seem to be yet to come. */
    size_t end = NSP_MIN(machine->changes.count, machine->applied + MOST_CHANGES_AHEAD);
    for (size_t i = machine->applied; i < end; i++) {
        const struct nsp_change *change = &machine->changes.items[i];
        if (change->kind == NSP_CHANGE_MAP && change->pid == space->pid &&
            address >= change->mapping.start && address < change->mapping.end)
            return &change->mapping;
    }
    return NULL;
}

const char *nsp_machine_thread_name(const struct nsp_machine *machine, uint32_t tid)
{
    const char *name = nsp_map_get_pointer(&machine->names, tid);
    return name ? name : "";
}

uint32_t nsp_machine_process_of(const struct nsp_machine *machine, uint32_t tid)
{
    uint64_t number = nsp_map_get(&machine->pids, tid);
    return number ? (uint32_t)(number - 1) : tid;
}

void nsp_machine_deinit(struct nsp_machine *machine)
{
    NSP_EACH_ENTRY (entry, &machine->spaces)
        empty(nsp_entry_pointer(entry));
    nsp_map_free_values(&machine->spaces);
    nsp_map_deinit(&machine->names);
    nsp_map_deinit(&machine->pids);
    NSP_RELEASE(&machine->changes);
    nsp_binaries_deinit(&machine->binaries);
}
