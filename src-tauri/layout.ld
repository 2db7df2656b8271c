/* As for the command line: what the app does not run while it idles in the tray lies apart, and so is not resident. */
SECTIONS {
  .rodata.apart : {
    *libring*:(.rodata .rodata.*)
    *libtree_sitter*:(.rodata .rodata.*)
    *(.rodata.*encoding_rs* .rodata.*icu_* .rodata.*brotli*)
  }
} INSERT BEFORE .rodata;

SECTIONS {
  .text.apart : {
    *(.text.*5tauri*webview* .text.*5tauri*3ipc* .text.*5tauri*6window* .text.*3wry* .text.*webkit2gtk* .text.*4soup*)
    *(.text.*rustls* .text.*webpki* .text.*4ring* .text.*reqwest*)
    *libring*:(.text .text.*)
    *(.text.*countersign_window* .text.*countersign_gate* .text.*5regex* .text.*regex_* .text.*aho_corasick*)
    *(.text.*urlpattern* .text.*similar* .text.*argon2* .text.*encoding_rs* .text.*jiff*)
    *(.text.*yaml_edit* .text.*rowan* .text.*saphyr* .text.*granit* .text.*annotate_snippets* .text.*toml* .text.*jsonc*)
    *libtree_sitter*:(.text .text.*)
    *(.text.*sqlx_postgres* .text.*countersign_relay*postgres* .text.*gimli* .text.*addr2line* .text.*backtrace*)
  }
} INSERT AFTER .text;

/* A panic aborts, so nothing unwinds, and these tables are a megabyte. */
SECTIONS {
  /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame) }
} INSERT AFTER .bss;
