//! `#[test]` for `tests/it`, whose harness is `support/harness.rs`.

use proc_macro::{TokenStream, TokenTree};

/// Keeps the function as it is, and registers it with the harness. `#[ignore]` may follow.
#[proc_macro_attribute]
pub fn test(_arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let tokens: Vec<_> = function.clone().into_iter().collect();
    let keyword = tokens.iter().position(|token| token.to_string() == "fn");
    let keyword = keyword.expect("#[test] belongs on a function");
    let name = &tokens[keyword + 1];
    let is_ignored = tokens[..keyword].iter().any(|token| {
        matches!(token, TokenTree::Group(group) if group.stream().to_string().starts_with("ignore"))
    });
    let registration = format!(
        "inventory::submit! {{
            crate::support::harness::Test {{
                path: concat!(module_path!(), \"::{name}\"),
                function: {name},
                is_ignored: {is_ignored},
            }}
        }}"
    );
    function.extend(registration.parse::<TokenStream>().unwrap());
    function
}
