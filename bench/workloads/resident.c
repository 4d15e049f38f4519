/* resident BUSY IDLE: a process to attach to, with SQLite's functions and that many threads. It
 * answers each line of its input with a figure: `stall` with the longest that its first busy thread
 * has stood still since the last, and a count with the time of each of that many calls. */
#include <pthread.h>
#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

static _Atomic double longest_stall_ns;

CALLED uint64_t timed(uint64_t value)
{
    return value * 0x12345 + 0x6789a;
}

static void *watch_clock(void *unused)
{
    for (double before = now_ns();;) {
        double now = now_ns();
        if (now - before > longest_stall_ns)
            longest_stall_ns = now - before;
        before = now;
    }
    return unused;
}

static void *query(void *unused)
{
    sqlite3 *db = NULL;
    sqlite3_open(":memory:", &db);
    while (sqlite3_exec(db, "SELECT abs(-1) + length('word')", NULL, NULL, NULL) == SQLITE_OK)
        continue;
    die(sqlite3_errmsg(db));
    return unused;
}

static void *rest(void *unused)
{
    while (pause())
        continue;
    return unused;
}

static double time_calls(long count)
{
    double start = now_ns();
    for (long i = 0; i < count; i++)
        __asm__ volatile("" : : "r"(timed((uint64_t)i)));
    return (now_ns() - start) / (double)count;
}

int main(int argc, char **argv)
{
    long busy = count_argument(argc, argv, 1, 0);
    long idle = count_argument(argc, argv, 2, 0);
    for (long i = 0; i < busy + idle; i++)
        if (pthread_create(&(pthread_t){0}, NULL, i >= busy ? rest : i ? query : watch_clock, NULL))
            die("cannot start a thread");
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        printf("%.3f\n", strcmp(line, "stall\n") == 0 ? longest_stall_ns
                                                      : time_calls(strtol(line, NULL, 10)));
        longest_stall_ns = 0;
    }
    _exit(0);
}
