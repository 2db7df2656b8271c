//! Keys as the settings name them, such as `Ctrl+Alt+A`.

use std::ops::BitOr;

pub enum Key {
    /// A letter or a digit, in ASCII.
    Character(u8),
    /// Counted from F1, which is 0.
    Function(u32),
}

/// With the platform's flags for these modifiers. `None` for keys that would get in the way of typing.
pub fn read<Flags: Copy + BitOr<Output = Flags>>(
    keys: &str,
    [ctrl, alt, shift, logo]: [Flags; 4],
) -> Option<(Flags, Key)> {
    let (held, key) = keys.rsplit_once('+').filter(|(held, _)| *held != "Shift")?;
    let flag = |name| match name {
        "Ctrl" => Some(ctrl),
        "Alt" => Some(alt),
        "Shift" => Some(shift),
        "Super" => Some(logo),
        _ => None,
    };
    let modifiers = held.split('+').map(flag).reduce(|all, one| Some(all? | one?))??;
    match (key.as_bytes(), key.strip_prefix('F').and_then(|number| number.parse::<u32>().ok())) {
        (&[only], _) if only.is_ascii_alphanumeric() => Some((modifiers, Key::Character(only))),
        (_, Some(number @ 1..=24)) => Some((modifiers, Key::Function(number - 1))),
        _ => None,
    }
}
