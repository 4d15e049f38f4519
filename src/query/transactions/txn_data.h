/* The data by which transactions are grouped and chosen: a probe's values, or the arguments and the
 * result of a function whose calls are transactions. */
#pragma once

#include "query/cursor.h"
#include "query/transactions/txn_sites.h"

/* The first `most`, each as SITE.VALUE. The caller releases them. */
struct nsp_strings nsp_txn_data_names(struct nsp_trace *trace, const struct nsp_txn_sites *sites,
                                      size_t most);

/* Which of each function's values has a certain name. A zeroed one is empty. */
struct nsp_txn_datum {
    uint8_t *places; /* By function: 0 for none. */
};

/* `name` is VALUE, SITE.VALUE, SITE.NUMBER from 1, SITE.return, or SITE for its first value. Fails
 * if no site has it, and lists what they do have. Deinit even then. */
struct nsp_error *nsp_txn_datum_init(struct nsp_txn_datum *datum, struct nsp_trace *trace,
                                     const struct nsp_txn_sites *sites, const char *name);
void nsp_txn_datum_deinit(struct nsp_txn_datum *datum);

/* Its value at the cursor's latest event, which must have a span; or NULL. */
const struct nsp_value *nsp_txn_datum_value(const struct nsp_txn_datum *datum,
                                            struct nsp_cursor *cursor,
                                            const struct nsp_trace_event *event);

/* Such as `size>=100`. */
struct nsp_txn_condition {
    char *name;
    const char *operand; /* In the allocation of `name`. */
    bool if_less, if_equal, if_greater;
    bool is_number;
    long double number; /* Exact for any 64-bit integer. */
};

/* On success the caller frees the name. */
struct nsp_error *nsp_txn_condition_parse(const char *text, struct nsp_txn_condition *out);

/* Rounds its number as the datum's type would. Fails if no value of that type compares with it. */
struct nsp_error *nsp_txn_condition_fit(struct nsp_txn_condition *condition,
                                        const struct nsp_txn_datum *datum,
                                        const struct nsp_catalog *catalog);

bool nsp_txn_condition_holds(const struct nsp_txn_condition *condition,
                             const struct nsp_value *value);
