//! Findings in OpenCL's words. The checks are written once, in CUDA's.

use crate::{Finding, ObjectClass, Thread};

/// What an OpenCL launch has beyond its grid.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Range {
    pub group_size: [u32; 3],
    /// The global id of the first work-item.
    pub offset: [u64; 3],
    /// The address, size and parameter name of each buffer or image among the arguments.
    pub buffers: Vec<(u64, u64, String)>,
}

/// Where two entries match, the earlier wins.
const WORDS: &[(&str, &str)] = &[
    ("parameter block", "parameter block"),
    ("dynamic shared array", "__local argument"),
    ("dynamic shared memory", "__local argument"),
    ("shared", "__local"),
    ("local variable", "__private variable"),
    ("constant variable", "__constant variable"),
    ("device allocation", "buffer"),
    ("thread", "work-item"),
    ("threads", "work-items"),
    ("block", "work-group"),
    ("blocks", "work-groups"),
    ("stream", "queue"),
    ("streams", "queues"),
];

impl Range {
    /// The same thread, as a work-item.
    pub fn work_item(&self, thread: Thread) -> Thread {
        let global = |axis: usize| {
            let first = u64::from(thread.block[axis]) * u64::from(self.group_size[axis]);
            self.offset[axis].wrapping_add(first + u64::from(thread.thread[axis]))
        };
        Thread { global_id: Some(std::array::from_fn(global)), ..thread }
    }
}

impl Finding {
    /// Rewords the finding of an OpenCL launch, and names its buffer after the kernel's parameter.
    pub fn in_words_of(mut self, range: &Range) -> Finding {
        self.message = translate(&self.message, WORDS);
        self.help = self.help.as_deref().map(|help| translate(help, WORDS));
        self.thread = self.thread.map(|thread| range.work_item(thread));
        self.others.iter_mut().for_each(|thread| *thread = range.work_item(*thread));
        if let (Some(address), Some(object)) = (self.address, &mut self.object)
            && object.kind == ObjectClass::Device
        {
            let bounds = (address.wrapping_sub(object.offset.cast_unsigned()), object.size);
            let mut names = range.buffers.iter().filter(|&&(base, size, _)| (base, size) == bounds);
            // A buffer that is passed twice has no one name.
            if let (Some((.., name)), None) = (names.next(), names.next()) {
                self.message = self.message.replacen("-byte buffer", &format!("-byte buffer `{name}`"), 1);
                object.name = Some(name.clone());
            }
        }
        self
    }
}

/// Replaces whole words, but none of the user's, which stand between backquotes.
pub(crate) fn translate(message: &str, words: &[(&str, &str)]) -> String {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    let (mut result, mut rest, mut is_quoted) = (String::new(), message, false);
    while let Some(letter) = rest.chars().next() {
        let may_start = !is_quoted && !result.ends_with(is_in_word);
        let known = words.iter().filter(|_| may_start).find_map(|&(cuda, opencl)| {
            rest.strip_prefix(cuda)
                .filter(|after| !after.starts_with(is_in_word))
                .map(|after| (opencl, after))
        });
        let (text, after) = known.unwrap_or(rest.split_at(letter.len_utf8()));
        is_quoted ^= letter == '`';
        result += text;
        rest = after;
    }
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_users_names_stay() {
        let message = "a thread's write to the shared variable `block` blocks_nothing";
        let translated = super::translate(message, super::WORDS);
        assert_eq!(translated, "a work-item's write to the __local variable `block` blocks_nothing");
    }
}
