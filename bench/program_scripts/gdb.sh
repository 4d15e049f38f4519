#!/bin/sh
printf 'int twice(int n) { return 2 * n; }\nint main(void) { return twice(0); }\n' >twice.c
gcc -g twice.c -o twice
gdb -nx -batch -ex 'break twice' -ex run -ex backtrace -ex 'print twice' -ex 'print no_such_name' \
    -ex 'python print(gdb.selected_frame().older().name())' -ex finish -ex continue ./twice |
    sed 's/process [0-9]*/process/'
