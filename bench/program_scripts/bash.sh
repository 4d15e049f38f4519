#!/bin/sh
bash -c '
    declare -A seen
    while read -ra words; do
        for word in "${words[@]}"; do seen[x${word//[^a-z]/}]=1; done
    done < <(head -n 20000 "$0")
    trap "echo signal" USR1
    kill -USR1 $$
    for ((i = 0; i < 200; i++)); do sum=$(echo $((sum + i)) | cat); done
    echo "${#seen[@]} $sum"' "$INPUTS/text"
