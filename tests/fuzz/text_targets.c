/* The inputs that people type, and names. */
#include "cli/record/record_config.h"
#include "commands.h"
#include "instrument/options.h"
#include "query/filter.h"
#include "query/transactions/txn_reader.h"
#include "record/generated/node_options.h"
#include "targets.h"
#include "text/names.h"
#include "text/near_names.h"
#include "text/text.h"
#include "text/units.h"

void fuzz_function_list(struct nsp_reader input)
{
    fuzz_write("list", input);
    struct nsp_options *options = nsp_options_create();
    fuzz_passes(nsp_options_set(options, "functions-from", "list"));
    nsp_options_destroy(options);
}

/* It opens no file that an input names. */
static struct nsp_error *set_option(void *options, int option, const char *value)
{
    const struct option *row = nsp_option_table;
    while (row->val != option)
        row++;
    bool is_opened = option == NSP_OPTION_FUNCTIONS_FROM || !strcmp(row->name, "load");
    return is_opened ? NULL : nsp_options_set(options, row->name, value);
}

void fuzz_config(struct nsp_reader input)
{
    fuzz_write("config", input);
    struct nsp_options *options = nsp_options_create();
    struct nsp_syntax syntax = {.options = nsp_option_table, .take = set_option};
    if (fuzz_passes(nsp_config_read("config", &syntax, options, &options->record.texts)))
        fuzz_passes(nsp_options_check(options, (char *[]){"program", NULL}, 0));
    nsp_options_destroy(options);
}

/* An input is the value of every option. */
void fuzz_option(struct nsp_reader input)
{
    static const char *const filters[] = {"from",     "to",    "thread", "pid",     "rank",
                                          "function", "under", "depth",  "min-time"};
    static const char *const queries[] = {"begin", "txn", "via", "where", "skip"};
    NSP_AUTO_FREE char *value = fuzz_text(input);
    struct nsp_options *options = nsp_options_create();
    for (const struct option *row = nsp_option_table; row->name; row++)
        if (row->has_arg)
            fuzz_passes(set_option(options, row->val, value));
    nsp_options_destroy(options);
    NSP_CLEANUP(nsp_filter_deinit) struct nsp_filter filter = {0};
    for (size_t i = 0; i < NSP_LENGTH(filters); i++)
        fuzz_passes(nsp_filter_add(&filter, filters[i], value));
    NSP_CLEANUP(nsp_txn_query_deinit) struct nsp_txn_query query = {0};
    for (size_t i = 0; i < NSP_LENGTH(queries); i++)
        fuzz_passes(nsp_txn_query_add(&query, queries[i], value));
    double percent = 0;
    FUZZ_CHECK(!fuzz_passes(nsp_parse_growth(value, &percent)) || percent >= 0);
    nsp_node_wishes_read(value, strlen(value) + 1, value);
}

/* An input is a symbol and, on a second line, a glob. */
void fuzz_name(struct nsp_reader input)
{
    NSP_AUTO_FREE char *symbol = fuzz_text(input);
    char *glob = symbol;
    strsep(&glob, "\n");
    size_t width = 4 + input.size % 60;
    NSP_AUTO_FREE char *plain = nsp_name_plain(symbol), *typed = nsp_name_typed(symbol);
    NSP_AUTO_FREE char *harmless = nsp_text_harmless(plain, true);
    NSP_AUTO_FREE char *shortened = nsp_name_shorten(harmless, width);
    NSP_AUTO_FREE char *start = nsp_text_keep_start(harmless, width);
    NSP_AUTO_FREE char *end = nsp_text_keep_end(harmless, width);
    FUZZ_CHECK(nsp_text_width(start) <= width && nsp_text_width(end) <= width);
    FUZZ_CHECK(nsp_name_stem_length(typed) <= strlen(typed) &&
               strlen(shortened) <= strlen(harmless) + 64);
    NSP_AUTO_FREE char *quoted = nsp_glob_quote(symbol);
    FUZZ_CHECK(nsp_glob_matches(quoted, symbol));
    if (!glob || !fuzz_passes(nsp_glob_check(glob)))
        return;
    nsp_glob_names(glob, symbol);
    nsp_glob_matches_path(glob, symbol);
    struct nsp_near_names near = {.glob = glob};
    nsp_near_names_offer(&near, plain);
    free(nsp_near_names_finish(&near));
}
