/* Never run: code that only a kernel has, with a label for each instruction. */
    .text
    .globl _start
    .type _start, @function
    .type handler, @function
_start:     nop
begin:      xbegin done
halt:       hlt
woken:      nop
hypercall:  vmcall
paging:     mov %rax, %cr3
done:       ud2
spin:       jmp spin
    .size _start, . - _start
handler:    nop
leave:      iretq
    .size handler, . - handler
end:
    .section .note.GNU-stack, "", @progbits
