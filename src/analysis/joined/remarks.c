#include "analysis/joined/remarks.h"

#include "text/text.h"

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
    NSP_EACH (number, parts) {
        const struct nsp_part *part = &joined->parts.items[*number];
        if (part->rank >= 0 && joined->job_count <= 1)
            NSP_PUSH(&ranks, (uint32_t)part->rank);
        else
            nsp_text_append(&names, ", ", "%s", part->translation.place.name);
    }
    NSP_AUTO_FREE char *of_ranks = ranks.count ? nsp_ranks_text(&ranks) : NULL;
    if (of_ranks)
        nsp_text_append(&names, ", ", "%s", of_ranks);
    return names;
}

void nsp_remarks_finish(struct nsp_remarks *remarks, const struct nsp_joined *joined,
                        bool always_name, struct nsp_strings *out)
{
    size_t open = 0;
    NSP_EACH (part, &joined->parts)
        open += part->is_open;
    NSP_EACH (remark, &remarks->list) {
        NSP_AUTO_FREE char *names = always_name || remark->parts.count < open
                                        ? nsp_parts_text(joined, &remark->parts)
                                        : NULL;
        NSP_PUSH(out,
                 names ? nsp_format("In %s: %s", names, remark->text) : nsp_strdup(remark->text));
        free(remark->text);
        NSP_RELEASE(&remark->parts);
    }
    NSP_RELEASE(&remarks->list);
    nsp_map_deinit(&remarks->places);
}
