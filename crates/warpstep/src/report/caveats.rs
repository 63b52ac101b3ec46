//! What the summary says beside the findings.

use session::Ending;

const MOST_KEPT: usize = 1000;
const MOST_SHOWN: usize = 5;

#[derive(Default)]
pub struct Caveats {
    general: Vec<String>,
    unset_copies: Vec<String>,
}

fn add(list: &mut Vec<String>, text: &str) -> bool {
    let is_new = list.len() < MOST_KEPT && list.iter().all(|known| known != text);
    list.extend(is_new.then(|| text.to_owned()));
    is_new
}

impl Caveats {
    /// Tells whether it is news.
    pub fn add(&mut self, text: &str) -> bool {
        add(&mut self.general, text)
    }

    pub fn add_unset_copy(&mut self, text: &str) {
        add(&mut self.unset_copies, text);
    }

    /// The last copies are the likeliest cause of a failure.
    pub fn lines(&self, ending: Option<Ending>) -> Vec<String> {
        let mut lines = Vec::from_iter(self.general.iter().take(MOST_SHOWN).cloned());
        if let more @ 1.. = self.general.len() - lines.len() {
            lines.push(format!("and {more} more such notes"));
        }
        if ending.is_some_and(|ending| ending != Ending::Exited(0)) {
            let last = &self.unset_copies[self.unset_copies.len().saturating_sub(MOST_SHOWN)..];
            lines.extend(last.iter().map(|copy| {
                format!("the program failed, perhaps on unset memory, which reads as NaN or -1: {copy}")
            }));
        }
        lines
    }
}
