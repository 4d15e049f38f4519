#include "analysis/joined/remarks.h"

#include "text/text.h"

enum {
    MOST_SINGLE_REMARKS = 8,
    MOST_NAMES = 8,
};

void nsp_remarks_add(struct nsp_remarks *remarks, const char *text, size_t part)
{
    uint64_t key = nsp_map_key_of(text);
    if (!nsp_map_get(&remarks->places, key)) {
        NSP_PUSH(&remarks->list, {.text = nsp_strdup(text)});
        nsp_map_put(&remarks->places, key, remarks->list.count);
    }
    struct nsp_numbers *parts = &remarks->list.items[nsp_map_get(&remarks->places, key) - 1].parts;
    if (!parts->count || NSP_LAST(parts) != part)
        NSP_PUSH(parts, (uint32_t)part);
}

char *nsp_parts_text(const struct nsp_joined *joined, const struct nsp_numbers *parts)
{
    NSP_AUTO_VECTOR struct nsp_numbers ranks = {0};
    char *names = NULL;
    size_t named = 0;
    NSP_EACH (number, parts) {
        const struct nsp_part *part = &joined->parts.items[*number];
        if (part->rank >= 0 && joined->job_count <= 1)
            NSP_PUSH(&ranks, (uint32_t)part->rank);
        else if (named++ < MOST_NAMES)
            nsp_text_append(&names, ", ", "%s", part->translation.place.name);
    }
    if (named > MOST_NAMES)
        nsp_text_append(&names, " ", "and %zu more", named - MOST_NAMES);
    NSP_AUTO_FREE char *of_ranks = ranks.count ? nsp_ranks_text(&ranks) : NULL;
    if (of_ranks)
        nsp_text_append(&names, ", ", "%s", of_ranks);
    return names;
}

static char *say(const struct nsp_joined *joined, const struct nsp_numbers *parts, const char *text)
{
    NSP_AUTO_FREE char *names = nsp_parts_text(joined, parts);
    return nsp_format("In %s: %s", names, text);
}

void nsp_remarks_finish(struct nsp_remarks *remarks, const struct nsp_joined *joined,
                        unsigned flags, struct nsp_strings *out)
{
    size_t open = 0, singles = 0;
    NSP_EACH (part, &joined->parts)
        open += part->is_open;
    NSP_AUTO_VECTOR struct nsp_numbers unheard = {0};
    NSP_EACH (remark, &remarks->list) {
        const struct nsp_numbers *parts = &remark->parts;
        if (!(flags & NSP_ALWAYS_NAME_PARTS) && parts->count >= open)
            NSP_PUSH(out, nsp_strdup(remark->text));
        else if (!(flags & NSP_KEEP_REMARKS_FEW) || parts->count > 1 ||
                 singles++ < MOST_SINGLE_REMARKS)
            NSP_PUSH(out, say(joined, parts, remark->text));
        else if (!unheard.count || NSP_LAST(&unheard) != NSP_LAST(parts))
            NSP_PUSH(&unheard, NSP_LAST(parts));
        free(remark->text);
        NSP_RELEASE(&remark->parts);
    }
    if (unheard.count)
        NSP_PUSH(out, say(joined, &unheard, "More is wrong; open such a file alone to see what."));
    NSP_RELEASE(&remarks->list);
    nsp_map_deinit(&remarks->places);
}
