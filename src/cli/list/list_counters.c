#include "cli/list/list_counters.h"

#include "cli/output/table.h"
#include "record/counters/counters.h"
#include "text/json.h"
#include "text/text.h"
#include "text/units.h"

enum {
    MOST_NAMED = 6, /* For one reason. */
    LEAST_DESCRIPTION = 30,
};

static void write_json(const struct nsp_counter_offers *offers, const struct nsp_error *err)
{
    struct nsp_json json = {.output.stream = stdout};
    nsp_json_begin_object(&json, NULL);
    nsp_json_string(&json, "libpfm_error", err ? err->message : NULL);
    nsp_json_begin_array(&json, "counters");
    NSP_EACH (offer, offers) {
        nsp_json_begin_object(&json, NULL);
        nsp_json_string(&json, "name", offer->name);
        nsp_json_string(&json, "kind", offer->kind);
        nsp_json_bool(&json, "available", !offer->refusal);
        nsp_json_string(&json, "reason", offer->refusal);
        nsp_json_string(&json, "description", offer->description);
        nsp_json_end_object(&json);
    }
    nsp_json_end_array(&json);
    nsp_json_end_object(&json);
}

static void print_available(const struct nsp_terminal *terminal,
                            const struct nsp_counter_offers *offers)
{
    static const struct nsp_column columns[] = {
        {.title = "counter", .kind = NSP_COLUMN_TEXT},
        {.title = "kind", .kind = NSP_COLUMN_TEXT},
        {.title = "counts", .kind = NSP_COLUMN_TEXT, .drop_order = 1},
    };
    size_t taken = 0;
    NSP_EACH (offer, offers)
        if (!offer->refusal)
            taken = NSP_MAX(taken, strlen(offer->name) + strlen("  hardware  "));
    if (!taken)
        return;
    size_t room =
        terminal->width ? NSP_MAX(terminal->width, taken + LEAST_DESCRIPTION) - taken : SIZE_MAX;
    struct nsp_table *table = nsp_table_create(terminal, columns, NSP_LENGTH(columns));
    NSP_EACH (offer, offers) {
        if (offer->refusal)
            continue;
        NSP_AUTO_FREE char *harmless = nsp_text_harmless(offer->description, terminal->unicode);
        NSP_AUTO_FREE char *cut = nsp_text_keep_start(harmless, room);
        nsp_table_add(table, offer->name);
        nsp_table_add(table, offer->kind);
        nsp_table_add(table, cut);
    }
    nsp_table_finish(table);
    nsp_terminal_blank_line(terminal);
}

static void print_refused(const struct nsp_terminal *terminal,
                          const struct nsp_counter_offers *offers)
{
    NSP_CLEANUP(nsp_strings_release) struct nsp_strings reasons = {0};
    NSP_EACH (offer, offers)
        if (offer->refusal && !nsp_strings_contain(&reasons, offer->refusal))
            NSP_PUSH(&reasons, nsp_strdup(offer->refusal));
    NSP_EACH (reason, &reasons) {
        NSP_AUTO_FREE char *names = NULL;
        size_t count = 0;
        NSP_EACH (offer, offers)
            if (offer->refusal && !strcmp(offer->refusal, *reason) && count++ < MOST_NAMED)
                nsp_text_append(&names, ", ", "%s", offer->name);
        if (count > MOST_NAMED)
            nsp_text_append(&names, " ", "and %s more", nsp_format_count(count - MOST_NAMED).text);
        nsp_terminal_say(terminal, NSP_STYLE_PLAIN, "Not here: %s (%s).", names, *reason);
    }
}

void nsp_list_counters(bool as_json)
{
    NSP_CLEANUP(nsp_counter_offers_deinit) struct nsp_counter_offers offers = {0};
    struct nsp_error *err = nsp_counter_offers_init(&offers, true);
    if (as_json) {
        write_json(&offers, err);
    } else {
        struct nsp_terminal terminal = nsp_terminal_detect(stdout);
        print_available(&terminal, &offers);
        print_refused(&terminal, &offers);
        if (err)
            nsp_terminal_say(&terminal, NSP_STYLE_PLAIN, "%s.", err->message);
    }
    nsp_error_destroy(err);
}

void nsp_list_counters_as_config(void)
{
    NSP_CLEANUP(nsp_counter_offers_deinit) struct nsp_counter_offers offers = {0};
    nsp_error_destroy(nsp_counter_offers_init(&offers, false));
    puts("\n; Counters for each segment. `nanospan list --counters` has all of this machine's.");
    NSP_EACH (offer, &offers)
        if (!offer->refusal)
            printf("; counters = %-22s ; %s\n", offer->name, offer->description);
}
