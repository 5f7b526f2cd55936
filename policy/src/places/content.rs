//! Tells from a file's content whether it holds a token or a private key.

const TOKEN_WORDS: [&str; 8] = ["token", "password", "_auth", "authident", "secret", "api-key", "api_key", "apikey"];

/// Whether a settings file gives a token or a password, even in a comment. `${NPM_TOKEN}` only names one.
pub(crate) fn holds_token(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content).to_ascii_lowercase();
    // The `:-` of `${NPM_TOKEN:-}` gives it an empty default, and assigns nothing.
    let text = text.replace(":-}", "}");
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
    let has_password = |address: &str| {
        let authority = address.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).is_some_and(|(_, it)| is_literal(it))
    };
    text.lines().any(|line| {
        TOKEN_WORDS.iter().any(|word| line.split(word).skip(1).any(is_assigned))
            || line.split("://").skip(1).any(has_password)
    })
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
