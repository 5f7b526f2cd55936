//! Tells from a file's content whether it holds a token or a private key.

/// A shorter word is taken for a user's name.
const SHORTEST_TOKEN: usize = 16;
const TOKEN_WORDS: [&str; 8] = ["token", "password", "_auth", "authident", "secret", "api-key", "api_key", "apikey"];

/// Whether a settings file gives a token or a password, even in a comment. `${NPM_TOKEN}` only names one.
pub(crate) fn holds_token(content: &[u8]) -> bool {
    // The `:-` of `${NPM_TOKEN:-}` gives it an empty default, and assigns nothing.
    let text = String::from_utf8_lossy(content).replace(":-}", "}").replace("<![CDATA[", "");
    let is_literal = |value: &str| {
        let value = value.trim_matches([' ', '\t', '"', '\'', ',']);
        !value.is_empty() && !value.starts_with('$') && !is_windows_variable(value)
    };
    let is_assigned = |rest: &str| {
        let after_key = rest.trim_start_matches(|letter: char| letter.is_alphanumeric() || "_-\"' \t".contains(letter));
        // Maven's `<password>a</password>`. NuGet's `key="Password" value="a"` reads as an assignment.
        let element =
            after_key.strip_prefix('>').and_then(|text| text.split_once('<')).filter(|(_, tag)| tag.starts_with('/'));
        after_key.strip_prefix(['=', ':']).or(element.map(|(text, _)| text)).is_some_and(is_literal)
    };
    let has_login = |(before, address): (&str, &str)| {
        let authority = address.split(['/', ' ']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').map_or("", |(login, _)| login);
        match login.split_once(':').unwrap_or((login, "")) {
            // A registry takes a token in place of the user's name. `ssh://git@` has none.
            (user, "") => {
                (before.ends_with("http") || before.ends_with("https"))
                    && user.len() >= SHORTEST_TOKEN
                    && is_literal(user)
            }
            (_, password) => is_literal(password),
        }
    };
    join_values(&text).lines().map(without_plain_dollar).any(|line| {
        let line = line.to_ascii_lowercase();
        TOKEN_WORDS.iter().any(|word| line.split(word).skip(1).any(is_assigned))
            || line.split("://").zip(line.split("://").skip(1)).any(has_login)
    })
}

/// Moves a value that has a line of its own, as INI, YAML and XML allow, up to its key.
fn join_values(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (mut joined, mut above) = (String::new(), "");
    for line in text.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        let value = line.trim_start();
        let is_key_or_comment = value.ends_with(':') || value.contains(": ") || value.starts_with(['#', ';']);
        let continues = above.ends_with(['=', ':']) && indent(line) > indent(above) && !is_key_or_comment
            || above.ends_with('>') && !value.starts_with('<')
            || value.starts_with("</");
        joined.extend([if continues { " " } else { "\n" }, value]);
        above = line;
    }
    joined
}

/// In `password = $ecret` the `$` is part of the password. A reference has braces, quotes or a name in capitals.
fn without_plain_dollar(line: &str) -> String {
    let is_plain = |value: &str| {
        let name = value.trim_start().strip_prefix('$').unwrap_or_default();
        name.bytes().take_while(u8::is_ascii_alphanumeric).any(|byte| byte.is_ascii_lowercase())
    };
    match line.split_once(['=', ':']) {
        Some((key, value)) if is_plain(value) => format!("{key}={}", value.replacen('$', "", 1)),
        _ => line.to_owned(),
    }
}

/// `%NAME%`, as NuGet writes a reference.
fn is_windows_variable(value: &str) -> bool {
    let name = value.split('"').next().and_then(|word| word.strip_prefix('%')?.strip_suffix('%'));
    name.is_some_and(|name| !name.contains('%'))
}

/// In PEM, as OpenSSL, OpenSSH and OpenPGP write it, or in DER.
pub(crate) fn holds_private_key(content: &[u8]) -> bool {
    // Each DER format of a private key is a sequence that starts with the version 0 or 1. A certificate's does not.
    let is_der = matches!(
        content,
        [0x30, 0..=0x7f, 2, 1, 0 | 1, ..] | [0x30, 0x81, _, 2, 1, 0 | 1, ..] | [0x30, 0x82, _, _, 2, 1, 0 | 1, ..]
    );
    is_der || String::from_utf8_lossy(content).contains("PRIVATE KEY")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_told_from_a_reference_to_one() {
        for text in [
            "fund=false\r\n//r.example/:_authToken=npm_a\r\n",
            "; _auth = \"dTpw\"",
            "[pypi]\nusername = __token__\npassword: pypi-a",
            "npmAuthToken: a",
            "a = { url = \"https://r.example\", token = \"a\" }",
            "registry=https://me:pw@r.example/",
            "<server><password>a</password></server>",
            "<add key=\"ClearTextPassword\" value=\"a\" />",
            "index-url = https://0123456789abcdef@r.example/simple",
            "index-url = https://0123456789abcdef:@r.example/simple",
            "[pypi]\npassword =\r\n  a",
            "[pypi]\npassword = $a",
            "<password>\n  a\n</password>",
            "<password><![CDATA[a]]></password>",
        ] {
            assert!(holds_token(text.as_bytes()), "{text}");
        }
        for text in [
            "",
            "always-auth=true\nauth-type=legacy\n@scope:registry=https://r.example:8080/@scope/",
            "//r.example/:_authToken=${NPM_TOKEN}\r\n",
            "npmAuthToken: \"${NPM_TOKEN:-}\"",
            "[pypi]\nusername = __token__\npassword =\n",
            "<server><password>${env.TOKEN}</password></server>",
            "<add key=\"ClearTextPassword\" value=\"%TOKEN%\" />",
            "index-url = https://${TOKEN}@r.example/simple\nfind-links = git+ssh://git@r.example/a",
            "index-url = https://myorg@r.example/simple",
            "  password =\n  repository = a",
            "npmScopes:\n  secret-team:\n    npmRegistryServer: https://r.example",
            "token = \"$npm_token\"\n_authToken=$NPM_TOKEN",
            "<server>\n<password>\n  ${env.TOKEN}\n</password>\n</server>",
        ] {
            assert!(!holds_token(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn a_private_key_is_told_from_a_certificate() {
        assert!(holds_private_key(b"-----BEGIN CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----\n"));
        assert!(holds_private_key(b"\x30\x82\x04\xa4\x02\x01\x00\x02"));
        assert!(!holds_private_key(b"-----BEGIN CERTIFICATE-----\n-----BEGIN PUBLIC KEY-----\n"));
        assert!(!holds_private_key(b"\x30\x82\x04\xa4\x30\x82\x03\x8c"));
    }
}
