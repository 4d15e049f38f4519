/* The runtime with the parts that serve translated code, as the bytes that open a cache. */
    .section .rodata
    .p2align 3
    .globl nsp_cache_runtime, nsp_cache_runtime_size
nsp_cache_runtime_size:
    .quad 1f - nsp_cache_runtime
nsp_cache_runtime:
    .incbin NSP_RUNTIME_BYTES
1:
    .section .note.GNU-stack, "", @progbits
