/* The kernel maps a program in large pieces, so code that a gate never runs costs it memory if it lies among code that
   it does. This moves such code apart, with the least likely furthest away. */
SECTIONS {
  .rodata.apart : {
    *libsqlite3*:(.rodata .rodata.*)
    *libring*:(.rodata .rodata.*)
    *(.rodata.*encoding_rs* .rodata.*sqlx* .rodata.*zbus* .rodata.*icu_*)
    *libtree_sitter*:(.rodata .rodata.*)
  }
} INSERT BEFORE .rodata;

SECTIONS {
  .text.apart : {
    *(.text.*hyper* .text.*4http* .text.*reqwest*)
    *libtree_sitter*:(.text .text.*)
    *(.text.*countersign_gate*shell* .text.*countersign_gate*acp*)
    *(.text.*rustls* .text.*webpki* .text.*4ring*)
    *libring*:(.text .text.*)
    *(.text.*axum* .text.*tungstenite* .text.*countersign_relay*)
    *(.text.*countersign_gate*responses* .text.*countersign_gate*install*)
    *(.text.*yaml_edit* .text.*rowan* .text.*saphyr* .text.*granit* .text.*annotate_snippets*)
    *(.text.*toml* .text.*jsonc* .text.*jiff*)
    *(.text.*sqlx* .text.*countersign_approver* .text.*zbus* .text.*zvariant* .text.*secret_service*)
    *libsqlite3*:(.text .text.*)
  }
} INSERT AFTER .text;

/* A panic aborts, so nothing unwinds, and these tables are a megabyte. */
SECTIONS {
  /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame) }
} INSERT AFTER .bss;
