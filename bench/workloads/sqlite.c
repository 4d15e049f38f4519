/* sqlite [ORDERS]: fills, queries and changes a shop's database in memory. */
#include <sqlite3.h>

#include "workload.h"

static void check(sqlite3 *db, int status)
{
    if (status != SQLITE_OK && status != SQLITE_DONE)
        die(sqlite3_errmsg(db));
}

static int print_row(void *unused, int count, char **values, char **names)
{
    (void)unused;
    for (int i = 0; i < count; i++)
        printf("%s=%s%c", names[i], values[i] ? values[i] : "NULL", i + 1 < count ? ' ' : '\n');
    return 0;
}

static void run_sql(sqlite3 *db, const char *sql)
{
    check(db, sqlite3_exec(db, sql, print_row, NULL, NULL));
}

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    check(db, sqlite3_prepare_v2(db, sql, -1, &statement, NULL));
    return statement;
}

CALLED void insert_customers(sqlite3 *db, long customers)
{
    uint64_t random = 1;
    sqlite3_stmt *insert =
        prepare(db, "INSERT INTO customers(name, city) VALUES (printf('customer %08x', ?), ?)");
    for (long i = 0; i < customers; i++) {
        sqlite3_bind_int64(insert, 1, next_random(&random));
        sqlite3_bind_int64(insert, 2, next_random(&random) % 50);
        check(db, sqlite3_step(insert));
        sqlite3_reset(insert);
    }
    sqlite3_finalize(insert);
}

CALLED void insert_orders(sqlite3 *db, long orders, long customers)
{
    uint64_t random = 2;
    sqlite3_stmt *insert = prepare(db, "INSERT INTO orders(customer, cents, note) "
                                       "VALUES (?, ?, json_object('items', ?))");
    for (long i = 0; i < orders; i++) {
        sqlite3_bind_int64(insert, 1, 1 + next_random(&random) % customers);
        sqlite3_bind_int64(insert, 2, next_random(&random) % 100000);
        sqlite3_bind_int64(insert, 3, 1 + next_random(&random) % 9);
        check(db, sqlite3_step(insert));
        sqlite3_reset(insert);
    }
    sqlite3_finalize(insert);
}

/* Compiles each statement anew, to give the parser and the planner their share. */
CALLED void look_up_customers(sqlite3 *db, long customers)
{
    long long cents = 0;
    for (long id = 1; id <= customers; id++) {
        char sql[100];
        snprintf(sql, sizeof sql, "SELECT sum(cents) FROM orders WHERE customer = %ld", id);
        sqlite3_stmt *query = prepare(db, sql);
        while (sqlite3_step(query) == SQLITE_ROW)
            cents += sqlite3_column_int64(query, 0);
        check(db, sqlite3_finalize(query));
    }
    printf("cents=%lld\n", cents);
}

CALLED void analyse_sales(sqlite3 *db)
{
    run_sql(db, "SELECT city, count(*) AS orders, sum(cents) AS cents FROM orders "
                "JOIN customers ON customers.id = customer GROUP BY city ORDER BY 3 DESC LIMIT 1;"
                "SELECT max(run) AS best_run FROM (SELECT sum(cents) OVER "
                "(ORDER BY id ROWS 9 PRECEDING) AS run FROM orders WHERE id % 4 = 0);"
                "SELECT sum(json_extract(note, '$.items')) AS items FROM orders WHERE cents < 3e4;"
                "SELECT count(*) AS matches FROM customers WHERE name LIKE '%a%b%'");
}

CALLED void revise_orders(sqlite3 *db)
{
    run_sql(db, "UPDATE orders SET cents = cents * 9 / 10 WHERE id % 5 = 0;"
                "DELETE FROM orders WHERE cents < 10000;"
                "SELECT count(*) AS kept FROM orders");
}

CALLED void run_workload(long orders)
{
    long customers = orders / 10 + 1;
    sqlite3 *db = NULL;
    int status = sqlite3_open(":memory:", &db);
    check(db, status);
    run_sql(db, "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city INTEGER);"
                "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, cents, note);"
                "CREATE INDEX by_customer ON orders(customer); BEGIN");
    insert_customers(db, customers);
    insert_orders(db, orders, customers);
    run_sql(db, "COMMIT");
    look_up_customers(db, customers);
    analyse_sales(db);
    revise_orders(db);
    check(db, sqlite3_close(db));
}

int main(int argc, char **argv)
{
    long orders = count_argument(argc, argv, 1, 20000);
    double start = now_ns();
    if (orders)
        run_workload(orders);
    print_timing("elapsed_ns", now_ns() - start);
    return 0;
}
