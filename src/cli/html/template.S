/* What scripts/build-page made, as a string. */
    .section .rodata
    .globl nsp_page_template
nsp_page_template:
    .incbin NSP_PAGE_TEMPLATE
    .byte 0
    .section .note.GNU-stack, "", @progbits
