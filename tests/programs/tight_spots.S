/* Functions that leave a patcher little room, or none that it may use. Each takes a number in edi
 * and returns one in eax; tight_spots.c calls them. */
#include "assembly.inc"

function plus_one
    lea 1(%rdi), %eax
    ret
end plus_one

/* Returns its return address. */
function whence
    mov (%rsp), %rax
    ret
end whence

function call_first
    call plus_one
    ret
end call_first

function calls_only
    call plus_one
    call call_first
    call plus_one
    ret
end calls_only

/* A two-byte call at the entry, and a one-byte exit that it returns to. */
function call_rsi
    call *%rsi
    ret
end call_rsi

function short_call_first
    lea plus_one(%rip), %rsi
    jmp call_rsi
end short_call_first

/* Returns 0 if the callee of a first instruction sees the true return address. */
function return_address_kept
    call whence
1:  sub 2f(%rip), %rax
    ret
    .pushsection .data
2:  .quad 1b
    .popsection
end return_address_kept

/* The call's operand is relative to a stack pointer that the call itself moves. */
function call_through_stack
    lea plus_one(%rip), %rax
    push %rax
    .cfi_adjust_cfa_offset 8
    call call_stack_argument
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
end call_through_stack

function call_stack_argument
    call *8(%rsp)
    ret
end call_stack_argument

/* Every `ret` is a branch target, with another target straight after it. */
function pinned_returns
    mov %edi, %eax
    cmp $1, %edi
    jb 1f
    je 2f
    cmp $3, %edi
    jb 3f
    je 4f
    inc %eax
1:  ret
2:  ret
3:  ret
4:  ret
end pinned_returns

/* The same through a table, whose targets cannot be changed. */
function table_of_returns
    mov %edi, %eax
    and $3, %edi
    lea 5f(%rip), %rdx
    movslq (%rdx,%rdi,4), %rcx
    add %rdx, %rcx
    jmp *%rcx
1:  inc %eax
2:  ret
3:  neg %eax
4:  ret
    .pushsection .rodata
    .balign 4
5:  .long 1b - 5b, 2b - 5b, 3b - 5b, 4b - 5b
    .popsection
end table_of_returns

/* A table sends control back to the second instruction. */
function table_into_entry
    xor %eax, %eax
1:  inc %eax
    shr %edi
    setnz %cl
    movzbl %cl, %ecx
    lea 3f(%rip), %rdx
    jmp *(%rdx,%rcx,8)
2:  ret
    .pushsection .data.rel.ro, "aw"
    .balign 8
3:  .quad 2b, 1b
    .popsection
end table_into_entry

function spin_at_entry
    shr %edi
    jnz spin_at_entry
    setc %al
    movzbl %al, %eax
    ret
end spin_at_entry

/* These branches have no long form. */
function count_down
    jrcxz 2f
1:  inc %eax
    loop 1b
2:  ret
end count_down

function loop_instructions
    mov %edi, %ecx
    xor %eax, %eax
    jmp count_down
end loop_instructions

function pop_argument
    mov 8(%rsp), %eax
    call plus_one
    add 8(%rsp), %eax
    ret $8
end pop_argument

function callee_pops
    push %rdi
    call pop_argument
    push %rax
    call pop_argument
    call plus_one
    ret
end callee_pops

function prefixed_returns
    mov %edi, %eax
    test $1, %al
    jz 1f
    rep ret
1:  inc %eax
    bnd ret
end prefixed_returns

function conditional_tail
    test $1, %dil
    jnz plus_one
    jmp call_first
end conditional_tail

/* The immediate follows the displacement, so the next instruction's address is not its end. */
function relative_operands
    cmpl $5, .Lfive(%rip)
    sete %al
    movzbl %al, %eax
    imull $3, .Lfive(%rip), %ecx
    add %ecx, %eax
    ret
    .pushsection .rodata
.Lfive: .long 5
    .popsection
end relative_operands

function skip_lock_prefix
    test $1, %dil
    jz 1f
    lock
1:  incl .Lcounter(%rip)
    mov .Lcounter(%rip), %eax
    ret
    .lcomm .Lcounter, 4
end skip_lock_prefix

function first_entry
    inc %edi
end first_entry

function second_entry
    lea 2(%rdi), %eax
    ret
end second_entry

/* Another function jumps to its second instruction. */
function shared_tail
    inc %edi
.Lshared:
    mov %edi, %eax
    add $100, %eax
    ret
end shared_tail

function borrows_tail
    neg %edi
    jmp .Lshared
end borrows_tail

    .globl no_size_or_unwind_entry
    .type no_size_or_unwind_entry, @function
no_size_or_unwind_entry:
    lea 7(%rdi), %eax
    ret

/* A retpoline: its `ret` is a jump. */
function return_as_jump
    lea plus_one(%rip), %rax
    call 2f
1:  pause
    jmp 1b
2:  mov %rax, (%rsp)
    ret
end return_as_jump

/* From here on a function may be skipped, but must still work. */

function table_in_text
    and $3, %edi
    lea 1f(%rip), %rax
    movzbl (%rax,%rdi), %eax
    ret
1:  .byte 0xc3, 0xe9, 0x90, 0xc3
end table_in_text

/* What follows looks like padding and belongs to no function. */
function constant_after_end
    mov 1f(%rip), %eax
    add 2f(%rip), %eax
    ret
end constant_after_end
1:  .long 0x90909090
2:  .long 0xcccccccc

function before_padding_lookalike
    xchg %eax, %edi
    ret
end before_padding_lookalike
.Llookalike:
    .fill 8, 1, 0x90

function reads_padding_lookalike
    and $7, %edi
    lea .Llookalike(%rip), %rax
    movzbl (%rax,%rdi), %eax
    ret
end reads_padding_lookalike

/* The mov's immediate is also `inc %eax; ret; nop`. */
function into_instruction
    xor %eax, %eax
    test $1, %dil
    jnz 1f + 1
1:  mov $0x90c3c0ff, %eax
    ret
end into_instruction

function is_read
    mov $0x12345678, %eax
    ret
end is_read

function reads_code
    mov is_read + 1(%rip), %eax
    ret
end reads_code

function data_after_call
    call 1f
    .byte 0xc3, 0x01, 0xc3, 0x02
1:  pop %rax
    mov (%rax), %eax
    ret
end data_after_call

/* Jumps into a run of two-byte instructions by arithmetic alone. */
function computed_entry
    and $3, %edi
    xor %eax, %eax
    lea 1f(%rip), %rcx
    lea (%rcx,%rdi,2), %rcx
    jmp *%rcx
1:  inc %eax
    inc %eax
    inc %eax
    ret
end computed_entry

/* No type, size or unwind entry, and no direct call. */
    .globl bare_label
bare_label:
    mov $7, %eax
    ret
