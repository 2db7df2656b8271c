#[test]
fn the_page_has_the_current_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ui/src/generated.ts");
    let expected = countersign_window::typescript();
    if std::fs::read_to_string(path).ok().as_ref() != Some(&expected) {
        std::fs::write(path, expected).unwrap();
        panic!("ui/src/generated.ts was out of date and has been rewritten; run `npm run build` and commit both");
    }
}
