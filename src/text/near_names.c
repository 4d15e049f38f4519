#include "text/near_names.h"

#include <ctype.h>
#include <fnmatch.h>

#include "text/text.h"

enum {
    LONGEST = 128, /* Longer names are pasted, not mistyped. */
    CONTAINED = 4, /* The distance of a name that has the glob inside it. */
    FAR = 1000,
};

/* The edits, a swap of neighbours among them, that make one from the other, whatever the case. */
static size_t edits_between(const char *a, const char *b, size_t most)
{
    size_t a_length = strlen(a), b_length = strlen(b);
    if (NSP_MAX(a_length, b_length) > NSP_MIN(NSP_MIN(a_length, b_length) + most, LONGEST))
        return FAR;
    size_t rows[3][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], least = row[0] = i;
        const size_t *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = j;
            if (!i)
                continue;
            bool same = tolower((uint8_t)a[i - 1]) == tolower((uint8_t)b[j - 1]);
            row[j] = NSP_MIN(above[j - 1] + !same, NSP_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = NSP_MIN(row[j], before[j - 2] + 1);
            least = NSP_MIN(least, row[j]);
        }
        if (least > most)
            return FAR;
    }
    return rows[a_length % 3][b_length] <= most ? rows[a_length % 3][b_length] : FAR;
}

/* `core` is the glob without the wildcards at its ends. */
static size_t distance_to_part(const char *glob, const char *core, const char *part)
{
    if (fnmatch(glob, part, FNM_CASEFOLD) == 0)
        return 0;
    size_t length = strlen(core), most = NSP_MIN(length / 4 + (length > 1), CONTAINED - 1);
    size_t distance = edits_between(core, part, most);
    if (distance == FAR && *glob && glob[strlen(glob) - 1] == '*' && strlen(part) > length) {
        NSP_AUTO_FREE char *start = nsp_format("%.*s", (int)length, part);
        distance = edits_between(core, start, most);
    }
    return distance == FAR && length > 2 && strcasestr(part, core) ? CONTAINED : distance;
}

/* A user may well leave out the scope. */
static size_t distance_to(const char *glob, const char *name)
{
    const char *start = glob + strspn(glob, "*?^.");
    size_t length = strlen(start), least = FAR;
    while (length && strchr("*?$.", start[length - 1]))
        length--;
    NSP_AUTO_FREE char *core = nsp_format("%.*s", (int)length, start);
    for (const char *part = name; part; part = strstr(part, "::")) {
        part += strspn(part, ":");
        size_t distance = distance_to_part(glob, core, part);
        least = NSP_MIN(least, distance);
    }
    return least;
}

void nsp_near_names_offer(struct nsp_near_names *near, const char *name)
{
    size_t distance = distance_to(near->glob, name);
    if (distance == FAR)
        return;
    distance = distance * FAR + NSP_MIN(strlen(name), FAR - 1); /* Shorter names first. */
    for (size_t i = 0; i < NSP_NEAR_NAMES; i++) {
        struct nsp_near_name *best = &near->best[i];
        if (best->name && strcmp(best->name, name) == 0)
            return;
        if (best->name && best->distance <= distance)
            continue;
        free(near->best[NSP_NEAR_NAMES - 1].name);
        memmove(best + 1, best, (NSP_NEAR_NAMES - 1 - i) * sizeof *best);
        *best = (struct nsp_near_name){nsp_strdup(name), distance};
        return;
    }
}

char *nsp_near_names_finish(struct nsp_near_names *near)
{
    size_t count = 0;
    while (count < NSP_NEAR_NAMES && near->best[count].name &&
           near->best[count].distance / FAR == near->best[0].distance / FAR)
        count++;
    NSP_AUTO_FREE char *list = NULL;
    for (size_t i = 0; i < count; i++)
        nsp_text_append(&list, i + 1 < count ? ", " : " or ", "'%s'", near->best[i].name);
    for (size_t i = 0; i < NSP_NEAR_NAMES; i++)
        free(near->best[i].name);
    memset(near->best, 0, sizeof near->best);
    return list ? nsp_format("; did you mean %s?", list) : nsp_strdup("");
}
