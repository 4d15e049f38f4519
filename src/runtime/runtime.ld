/* One position-independent block of code and constants, starting with struct nsp_rt_header. */
SECTIONS
{
    . = 0;
    .text : { *(.text.header) *(.text .text.*) *(.rodata .rodata.*) }
    .eh_frame : { eh_frame_start = .; KEEP(*(.eh_frame)) eh_frame_end = .; }
    .state : { *(.data .data.* .bss .bss.* .got .got.*) }
    /DISCARD/ : { *(.note .note.*) *(.comment) }
}
ASSERT(SIZEOF(.state) == 0, "the runtime's state belongs in the arena")
