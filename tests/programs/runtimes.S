/* Code in the shapes that OCaml's compiler gives it. */
#include "assembly.inc"

#ifdef FIBRES
    .globl camlFibre.code_begin, camlFibre.code_end
camlFibre.code_begin:
#endif

/* Calls the function in rdi under a handler, whose address and stack it leaves in `handler`.
 * Returns 1 if that ran. */
function try_with
    push %rbp
    .cfi_adjust_cfa_offset 8
    lea 1f(%rip), %r11
    push %r11
    push handler(%rip)
    .cfi_adjust_cfa_offset 16
    mov %rsp, handler(%rip)
    call *%rdi
    pop handler(%rip)
    pop %r11
    pop %rbp
    .cfi_adjust_cfa_offset -24
    xor %eax, %eax
    ret
    .cfi_adjust_cfa_offset 8
1:  call handle
    pop %rbp
    .cfi_adjust_cfa_offset -8
    mov $1, %eax
    ret
end try_with

function raise_exception
    mov handler(%rip), %rsp
    pop handler(%rip)
    ret
end raise_exception

#ifdef FIBRES
function checks_stack
    lea -0x148(%rsp), %r10
    cmp 0x28(%r14), %r10
    ret
end checks_stack
camlFibre.code_end:
    .long 0
#endif

    .local handler
    .comm handler, 8, 8
