#!/bin/sh
PATH=$(echo "$INPUTS"/usr/lib/postgresql/*/bin):$PATH
export PGHOST="$PWD" PGUSER=tester PGDATABASE=postgres LD_LIBRARY_PATH="$INPUTS/usr/lib/x86_64-linux-gnu"
# It refuses to run as root.
if [ "$(id -u)" -eq 0 ]; then
    chown nobody .
    set -- setpriv --reuid nobody --regid nogroup --clear-groups
fi
"$@" initdb --no-sync --auth trust --username tester data >/dev/null
"$@" postgres -D data -k "$PWD" -c listen_addresses= -c fsync=off 2>log &
trap 'kill $!; wait; rm -r data log' EXIT
until pg_isready -q; do sleep 0.05; done
pgbench -i -q 2>/dev/null
pgbench -c 2 -t 500 --random-seed 1 2>&1 | grep 'actually processed'
psql -c 'select 1 / 0' || true
psql -c 'set parallel_setup_cost = 0; set min_parallel_table_scan_size = 0' \
    -c 'select count(*), sum(abalance::bigint * aid) from pgbench_accounts'
