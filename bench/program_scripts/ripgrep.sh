#!/bin/sh
for pattern in '\w+_\w+\(' '(?i)error|warning' '^\s*def \w{12,}' '\b[A-Z]\w*[0-9]\b'; do
    rg --threads 2 --count-matches "$pattern" "$INPUTS/python/test" | sort | cksum
done
