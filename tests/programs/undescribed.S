/* Many functions with no symbol or unwind entry, as in Chromium. Each may jump through a table, so
 * its end is not plain to see. The program exits with 0 if the data after them is intact. */
#include "assembly.inc"

#define COUNT 150000

function main
    xor %edi, %edi
    .set offset, 0
    .rept COUNT
    call .Lfirst + offset
    .set offset, offset + 16
    .endr
    lea .Lfirst(%rip), %rax
    mov .Ldata - .Lfirst(%rax), %eax
    sub $0xc3c3c3c3, %eax
    setnz %al
    ret
end main

    .p2align 4
.Lfirst:
    .rept COUNT
    .p2align 4
    test %rdi, %rdi
    jz 1f
    jmp *%rdi
1:  ret
    .endr
    .p2align 4, 0xcc
.Ldata:
    .fill 16, 1, 0xc3
