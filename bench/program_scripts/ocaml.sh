#!/bin/sh
for unit in map set list format; do
    cp "$(ocamlopt -where)/$unit.ml" "my_$unit.ml"
done
ocamlopt -w -a -c my_*.ml
