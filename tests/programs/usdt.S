/* USDT probes as other headers write them: a one-byte NOP, and operands of every form. */
    .macro probe name, operands, semaphore=0
90: nop
    .pushsection .note.stapsdt, "", @note
    .balign 4
    .long 8, 92f - 91f, 3
    .asciz "stapsdt"
91: .quad 90b, 0, \semaphore
    .asciz "test", "\name", "\operands"
92: .balign 4
    .popsection
    .endm

    .macro function name
    .globl \name
    .type \name, @function
\name:
    .endm

    .data
table:
    .quad 100, 200, 300, -400
tracers:
    .short 0

    .text
/* Returns 0 if the probes left its registers and flags alone. */
function main
    push %rbx
    push %r13
    movabs $0x1122334455668899, %rax
    mov $-2, %rsi
    mov $2, %ecx
    lea table(%rip), %rbx
    lea 8(%rbx), %r13
    movq $77, -8(%rsp)
    movabs $0x4004000000000000, %r9
    movq %r9, %xmm9
    mov $0x3fc00000, %edx
    movd %edx, %xmm1
    stc
    probe registers, "8@%rax 4@%eax -2@%ax 1@%al 1@%ah -1@%sil -4@%rsi %rcx 8f@%xmm9 4f@%xmm1"
    probe constants, "-4@$-5 8@$0x100000000 1@$255 4@$010"
    probe memory, "8@(%rbx) 8@-8(%r13) -8@8(%rbx,%rcx,8) 1@6(%r13,%rcx) 8@-8(%rsp) 8@(%r13)"
    probe globals, "8@table(%rip) 8@table+8(%rip) -4@24+table(%rip)"
    probe places, "8@%fs:0 8@%fs:16 8@%rsp"
    probe unreadable, "8@missing(%rip) 16@%xmm0 8@%rcx 8@%fs:x@tpoff 8@[rax]"
    jnc 2f
    movabs $0x1122334455668899, %rdx
    cmp %rax, %rdx
    jne 2f
    call guarded
    call crowded
    call cramped
    xor %eax, %eax
1:  pop %r13
    pop %rbx
    ret
2:  mov $1, %eax
    jmp 1b
    .size main, . - main

function guarded
    cmpw $0, tracers(%rip)
    je 1f
    probe guarded, "2@tracers(%rip)", tracers
1:  ret
    .size guarded, . - guarded

/* Between a call's return and the head of a loop. */
function crowded
    mov $3, %ecx
    call guarded
    probe crowded, "-4@%ecx"
1:  dec %ecx
    jnz 1b
    ret
    .size crowded, . - crowded

/* Between two instructions that must stay where they are. */
function cramped
    endbr64
    probe cramped, ""
    endbr64
    ret
    .size cramped, . - cramped

    .section .note.GNU-stack, "", @progbits
