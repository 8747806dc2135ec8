//! What the HTML pages share. Each is one file that needs no network, and its script draws it from embedded JSON.

const FRAME: &str = include_str!("frame.html");

/// `body` finds the data in the constant `data`.
pub(crate) fn render(title: &str, body: &str, data: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(data).expect("it has only text and numbers");
    // No name can then end the script element.
    FRAME.replace("{title}", title).replacen("{data}", &json.replace('<', "\\u003c"), 1) + body
}
