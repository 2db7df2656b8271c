//! The true server and tool behind an agent's `mcp__server__tool`.

use countersign_core::call::{McpTool, Naming};
use countersign_core::rule::rewritten;

/// `joined` is what follows `mcp__`, and `servers` are those of the agent's that are known.
pub fn split(joined: &str, agent: &str, servers: &[String]) -> McpTool {
    let (server, tool) = joined.split_once("__").unwrap_or((joined, ""));
    let splits_one_way = !tool.is_empty() && !tool.starts_with('_') && !tool.contains("__");
    let after = |known: &str| joined.strip_prefix(&rewritten(known))?.strip_prefix("__");
    let fitting: Vec<_> = servers.iter().filter_map(|known| Some((known.as_str(), after(known)?))).collect();
    let certain = match (agent, without_hash(joined)) {
        // Qwen Code adds a hash of the true name to any that it has rewritten.
        ("qwen", None) => splits_one_way.then(|| McpTool::new(server, tool, Naming::Exact)),
        ("qwen", Some((_, hash))) => fitting.iter().filter(|_| splits_one_way).find_map(|(known, rest)| {
            let (tool, _) = without_hash(rest)?;
            (fnv_1a(&format!("mcp__{known}__{tool}")) == hash).then(|| McpTool::new(*known, tool, Naming::Exact))
        }),
        // Any `_` in the server's name could be a dot.
        _ => (splits_one_way && !server.contains('_')).then(|| McpTool::new(server, tool, Naming::ToolRewritten)),
    };
    certain.unwrap_or_else(|| match fitting[..] {
        // The likeliest reading, for which the server's gate need not ask again.
        [(known, tool)] => McpTool::new(known, tool, Naming::Ambiguous),
        _ => McpTool::new(server, tool, Naming::Ambiguous),
    })
}

fn without_hash(name: &str) -> Option<(&str, u32)> {
    let (start, digits) = name.rsplit_once('_').filter(|(_, digits)| digits.len() == 7)?;
    Some((start, u32::from_str_radix(digits, 36).ok()?))
}

fn fnv_1a(text: &str) -> u32 {
    text.encode_utf16().fold(0x811c_9dc5, |hash, unit| (hash ^ u32::from(unit)).wrapping_mul(0x0100_0193))
}
