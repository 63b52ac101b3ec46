//! The memory that a system call uses.

use std::ops::Range;

use libc::*;

use super::addresses::{EVERYWHERE, span};
use super::processor::read;
use super::threads::Ranges;

/// `UIO_MAXIOV`
const MOST_VECTORS: u64 = 1024;

#[derive(Clone, Copy)]
enum Form {
    /// An address and a size, from this argument on.
    Plain(usize),
    /// The second argument is an array of `iovec`, and the third counts them.
    Vectors,
    /// The second argument is a `msghdr`.
    Message,
}

/// A call that moves the program's data.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub name: &'static str,
    /// To memory.
    pub writes: bool,
    form: Form,
}

pub fn transfer(number: c_long) -> Option<Transfer> {
    use Form::*;
    #[expect(non_upper_case_globals)]
    let (name, writes, form) = match number {
        SYS_read => ("read", true, Plain(1)),
        SYS_pread64 => ("pread", true, Plain(1)),
        SYS_recvfrom => ("recv", true, Plain(1)),
        SYS_getrandom => ("getrandom", true, Plain(0)),
        SYS_readv => ("readv", true, Vectors),
        SYS_preadv | SYS_preadv2 => ("preadv", true, Vectors),
        SYS_recvmsg => ("recvmsg", true, Message),
        SYS_write => ("write", false, Plain(1)),
        SYS_pwrite64 => ("pwrite", false, Plain(1)),
        SYS_sendto => ("send", false, Plain(1)),
        SYS_writev => ("writev", false, Vectors),
        SYS_pwritev | SYS_pwritev2 => ("pwritev", false, Vectors),
        SYS_sendmsg => ("sendmsg", false, Message),
        _ => return None,
    };
    Some(Transfer { name, writes, form })
}

impl Transfer {
    /// As far as its arguments are good.
    pub fn for_each_buffer(self, arguments: &[u64; 6], mut each: impl FnMut(Range<u64>)) {
        let (vectors, count) = match self.form {
            Form::Plain(at) => return each(span(arguments[at], arguments[at + 1])),
            Form::Vectors => (arguments[1], arguments[2]),
            Form::Message => {
                read::<[u64; 4]>(arguments[1]).map_or((0, 0), |[.., vectors, count]| (vectors, count))
            }
        };
        let all = (0..count.min(MOST_VECTORS))
            .map_while(|index| read::<[u64; 2]>(vectors.wrapping_add(16 * index)));
        all.for_each(|[start, size]| each(span(start, size)));
    }
}

/// All that the call may touch, and perhaps more.
pub fn reach(number: c_long, arguments: &[u64; 6]) -> Ranges {
    let (mut ranges, [first, second, third, fourth, fifth, sixth]) = (Ranges::NONE, *arguments);
    let mut add =
        |bytes: Range<u64>| ranges.add(if bytes.start == 0 && bytes != EVERYWHERE { 0..0 } else { bytes });
    if let Some(transfer) = transfer(number) {
        transfer.for_each_buffer(arguments, &mut add);
    }
    #[expect(non_upper_case_globals)]
    match (number, transfer(number).map(|it| it.form)) {
        (SYS_recvfrom | SYS_sendto, _) => [span(fifth, 128), span(sixth, 4)].into_iter().for_each(add),
        (_, Some(Form::Plain(_))) | (SYS_sched_yield, _) => {}
        (_, Some(Form::Vectors)) => add(span(second, third.saturating_mul(16))),
        (_, Some(Form::Message)) => {
            let [name, _, vectors, count, control, size] = read(second).unwrap_or_default();
            let parts =
                [(second, 56), (name, 128), (vectors, u64::saturating_mul(count, 16)), (control, size)];
            parts.into_iter().for_each(|(start, size)| add(span(start, size)));
        }
        (SYS_futex, _) => [span(first, 4), span(fourth, 16), span(fifth, 4)].into_iter().for_each(add),
        // These follow pointers that lie in memory.
        (SYS_ioctl | SYS_execve | SYS_execveat | SYS_sendmmsg | SYS_recvmmsg | SYS_vmsplice, _) => {
            add(EVERYWHERE)
        }
        // Any argument may point at a path, a structure, or as many small ones as the next says.
        _ => {
            let count = |next: Option<&u64>| next.copied().filter(|&count| count < 1 << 20).unwrap_or(0);
            let size = |at: usize| (16 * count(arguments.get(at + 1))).max(PATH_MAX as u64);
            (0..6).for_each(|at| add(span(arguments[at], size(at))));
        }
    }
    ranges
}
