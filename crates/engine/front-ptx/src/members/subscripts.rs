//! What a line of source subscripts. The code for `s.keys[i]` is the same as for `((int *)&s)[i]`, and only the
//! first is held to the bounds of `keys`.

use std::collections::HashSet;

use debuginfo::is_word;

/// A statement that goes on for longer is cut off.
const MOST_LINES: usize = 16;

/// The words and signs of a line, counted from 1, and of the rest of the statement that it ends in.
fn tokens(lines: &[String], line: u32) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut in_comment = false;
    for text in lines.iter().skip((line as usize).wrapping_sub(1)).take(MOST_LINES) {
        let mut rest = text.trim_start();
        while let Some(first) = rest.chars().next() {
            let len = match first {
                _ if in_comment => {
                    in_comment = !rest.contains("*/");
                    rest = rest.split_once("*/").map_or("", |(_, after)| after).trim_start();
                    continue;
                }
                '/' if rest.starts_with("//") => break,
                '/' if rest.starts_with("/*") => {
                    (in_comment, rest) = (true, &rest[2..]);
                    continue;
                }
                '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
                _ if is_word(first) => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(&rest[..len]);
            rest = rest[len..].trim_start();
        }
        if matches!(tokens.last(), Some(&(";" | "{" | "}"))) {
            break;
        }
    }
    tokens
}

pub(crate) struct Line<'a> {
    tokens: Vec<&'a str>,
    /// The function's.
    variables: &'a HashSet<&'a str>,
}

impl<'a> Line<'a> {
    pub fn new(lines: &'a [String], line: u32, variables: &'a HashSet<&'a str>) -> Line<'a> {
        Line { tokens: tokens(lines, line), variables }
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.tokens.contains(&name)
    }

    /// By convention `SIZE` and `kSize` are constants.
    fn may_vary(&self, token: &str) -> bool {
        let is_constant = token.strip_prefix('k').is_some_and(|rest| rest.starts_with(char::is_uppercase));
        self.variables.contains(token)
            || matches!(token, "(" | "." | ">")
            || token.starts_with(char::is_lowercase) && !is_constant
    }

    /// For each time that it subscripts a member or a variable, whether an index may vary, in any dimension.
    fn subscripts(&self, name: &str, is_member: bool) -> Vec<bool> {
        let tokens = &self.tokens;
        // Those may be expanded in place, as loops over the bytes from where they start.
        if tokens.iter().any(|word| ["memcpy", "memset", "memmove"].iter().any(|it| word.ends_with(it))) {
            return Vec::new();
        }
        let is_meant = |&at: &usize| {
            let is_selected = tokens[..at].ends_with(&["."]) || tokens[..at].ends_with(&["-", ">"]);
            tokens[at..].starts_with(&[name, "["])
                && is_member == (is_selected || !self.variables.contains(name))
        };
        let is_varying = |at: usize| {
            let mut depth = 0;
            let mut inside = tokens[at + 1..].iter().take_while(|&&token| {
                let is_inside = depth > 0 || token == "[";
                depth += i32::from(token == "[") - i32::from(token == "]");
                is_inside
            });
            inside.any(|token| self.may_vary(token))
        };
        (0..tokens.len()).filter(is_meant).map(is_varying).collect()
    }

    pub fn varying(&self, name: &str, is_member: bool) -> usize {
        self.subscripts(name, is_member).into_iter().filter(|&is_varying| is_varying).count()
    }

    /// How many constant subscripts a member has, or 0 if one might be for an address or a size, and so no access.
    pub fn accessed_constants(&self, name: &str) -> usize {
        let is_doubtful =
            ["&", "sizeof", "decltype", "alignof", "?", "constexpr"].iter().any(|it| self.mentions(it));
        self.subscripts(name, true).into_iter().filter(|&is_varying| !is_varying && !is_doubtful).count()
    }
}

/// The member that a pointer is declared to point at, as in `int *p = s.keys;`, with no cast on the way.
pub(crate) fn decayed_member<'a>(lines: &'a [String], line: u32, pointer: &str) -> Option<&'a str> {
    let tokens = tokens(lines, line);
    let start = tokens.windows(2).position(|pair| pair == [pointer, "="])? + 2;
    let value = tokens[start..].split(|token| matches!(*token, ";" | ",")).next()?;
    value.last().copied().filter(|_| !value.iter().any(|token| matches!(*token, "(" | "&" | "+" | "?")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_subscripts_that_vary_count() {
        let text = "x = s.keys[i] + s.keys[0] + /* s.keys[i] */ t.keys[2][i] +\n  keys[i]; // keys[i]\ny = keys[i];\n\
                    memcpy(&s.keys[i], p, n);\nint *p = s->keys, *q = (int *)s.keys;";
        let lines = Vec::from_iter(text.lines().map(str::to_owned));
        assert_eq!(
            [1, 2, 3, 4, 5, 9].map(|line| Line::new(&lines, line, &HashSet::new()).varying("keys", true)),
            [3, 1, 1, 0, 0, 0]
        );
        assert_eq!(["p", "q"].map(|name| decayed_member(&lines, 5, name)), [Some("keys"), None]);
    }
}
