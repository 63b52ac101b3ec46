//! The classes of access that the rules tell apart.

use engine::{Access, MemoryScope};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Class {
    pub access: Access,
    /// `Thread` unless it is atomic or volatile.
    pub scope: MemoryScope,
    pub device: u8,
    pub is_volatile: bool,
    /// A copy or a fill of one word, which may be a flag.
    pub is_word: bool,
    /// A store that changed nothing.
    pub silent: bool,
    pub releases: bool,
    pub acquires: bool,
    /// A read in a loop that waits for a value.
    pub waits: bool,
    /// It may come before the end of the launches that its own depends on.
    pub early: bool,
    /// It may come after the start of the launches that depend on its own.
    pub late: bool,
    /// It comes before none of its launch's signals. The class without this has its bytes too.
    pub trailing: bool,
    /// A flag that the host may poll.
    pub tells_host: bool,
}

impl Class {
    pub(super) fn plain(access: Access) -> Class {
        Class {
            access,
            scope: MemoryScope::Thread,
            device: 0,
            is_volatile: false,
            is_word: false,
            silent: false,
            releases: false,
            acquires: false,
            waits: false,
            early: false,
            late: false,
            trailing: false,
            tells_host: false,
        }
    }

    pub fn is_strong(self) -> bool {
        self.scope != MemoryScope::Thread
    }
}
