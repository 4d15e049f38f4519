#include "events/scope.h"

void nsp_scope_give_role(struct nsp_scope *scope, uint32_t function, uint8_t role)
{
    while (scope->roles.count <= function)
        NSP_PUSH(&scope->roles, 0);
    scope->roles.items[function] |= role;
    scope->hides |= role & NSP_ROLE_HIDDEN;
}

size_t nsp_scope_apply(const struct nsp_scope *given, struct nsp_levels *levels,
                       const struct nsp_event *events, size_t count, struct nsp_event *out)
{
    const struct nsp_scope scope = *given;
    if (!levels->count)
        NSP_PUSH(levels, {0});
    NSP_RESERVE(levels, count);
    struct nsp_level *top = &NSP_LAST(levels);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct nsp_event event = events[i];
        if (event.kind == NSP_EVENT_LEAVE) {
            event.kind = (top--)->shown ? NSP_EVENT_LEAVE : NSP_EVENT_TICK;
        } else if (event.kind == NSP_EVENT_ENTER) {
            top[1] = nsp_scope_descend(&scope, *top, event.function);
            if (!(++top)->shown)
                event = (struct nsp_event){event.value, 0, NSP_EVENT_TICK};
        } else if (event.kind == NSP_EVENT_COUNT) {
            if (!nsp_scope_descend(&scope, *top, event.function).shown)
                event = (struct nsp_event){0, 0, NSP_EVENT_TOUCH};
        } else if (event.kind == NSP_EVENT_PROBE) {
            top->hid_probe = !nsp_scope_descend(&scope, *top, event.function).shown;
            if (top->hid_probe)
                event = (struct nsp_event){event.value, 0, NSP_EVENT_TICK};
        } else if (event.kind == NSP_EVENT_DATUM && top->hid_probe) {
            continue;
        } else if (event.kind == NSP_EVENT_RESUME) {
            top[1] = nsp_scope_descend(&scope, *top, event.function);
            if (!(++top)->shown)
                continue;
        } else if (nsp_event_is(event, NSP_CLOSES | NSP_DESCRIBES_CALL)) {
            bool shown = top->shown;
            top -= nsp_event_is(event, NSP_CLOSES);
            if (!shown)
                continue;
        } else if (nsp_event_is(event, NSP_SCHEDULING | NSP_SCHEDULING_SUMS) && scope.rooted &&
                   !top->depth) {
            if (!nsp_event_is(event, NSP_OFF_CPU))
                continue;
            event.kind = NSP_EVENT_ELAPSE;
        }
        out[kept++] = event;
    }
    levels->count = (size_t)(top - levels->items) + 1;
    return kept;
}
