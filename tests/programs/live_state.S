/* Loops across whose edges the flags, the red zone and every scratch register are live. */
#include "assembly.inc"

#define SCRATCH rcx, rdx, rsi, r8, r9, r10, r11

/* Returns a sum of all that it kept, for the count in rdi. */
function keeps_all
    .set place, -8
    .irp register, SCRATCH
    lea place(%rdi,%rdi,8), %\register
    .set place, place - 8
    .endr
    .set place, -8
    .rept 16
    movq $place * 77, place(%rsp)
    .set place, place - 8
    .endr
    mov $0x7f, %eax
    add $1, %al                          /* Sets OF, SF and AF. */
1:  seto %ah                             /* The header reads the flags of each way in. */
    lea (%rdx,%rax,2), %rdx
    lahf
    lea (%rsi,%rax,4), %rsi
    jp 2f
    lea 3(%r8), %r8
2:  adc %rdi, %r9
    mov $3, %ecx
    cmp %rdi, %r9
3:  sets %al
    lea (%r10,%rax), %r10
    loop 3b
    lahf
    add %rax, %r11
    dec %rdi
    jnz 1b
    lahf
    .irp register, SCRATCH
    imul $31, %rax
    add %\register, %rax
    .endr
    .set place, -8
    .rept 16
    imul $31, %rax
    add place(%rsp), %rax
    .set place, place - 8
    .endr
    ret
end keeps_all

/* Its loop is entered in two places, and has a part elsewhere. */
function tangled
    xor %eax, %eax
    test $1, %dil
    jnz 2f
1:  add $3, %rax
    test $6, %dil
    jz tangled.cold
2:  add %rdi, %rax
    dec %rdi
    jg 1b
    ret
end tangled

/* A system call must stay where it is, so nothing can count this loop. */
function starts_with_syscall
    mov %rdi, %rdx
    mov $39, %eax                        /* getpid */
1:  syscall
    mov $39, %eax
    dec %rdx
    jg 1b
    ret
end starts_with_syscall

    .section .text.unlikely, "ax"
    .type tangled.cold, @function
tangled.cold:
    .cfi_startproc
    imul $5, %rax
    cmp $8, %rdi
    jne 2b
    ret
end tangled.cold
