/* The linked runtime (src/runtime/), as the bytes that open every region. */
    .section .rodata
    .p2align 3
    .globl nsp_runtime_code, nsp_runtime_size
nsp_runtime_size:
    .quad 1f - nsp_runtime_code
nsp_runtime_code:
    .incbin NSP_RUNTIME_BYTES
1:
    .section .note.GNU-stack, "", @progbits
