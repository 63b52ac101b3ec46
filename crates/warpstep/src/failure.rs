//! How warpstep ends when the fault is its own.

use std::sync::OnceLock;

use crate::report::say;

/// The exit status of warpstep's own failures, as in `env` and `timeout`.
pub const STATUS: u8 = 125;

type LastWords = Box<dyn Fn(&str) + Send + Sync>;

static LAST_WORDS: OnceLock<LastWords> = OnceLock::new();

/// Makes a panic in any thread end the process. Other threads would wait for that one for ever.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or("no message");
        let backtrace = std::backtrace::Backtrace::capture();
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            crate::report::write(&backtrace.to_string());
        }
        exit(&format!("internal error{place}: {message}. This is a bug in warpstep; please report it"));
    }));
}

/// Makes a write past `ulimit -f` fail as on a full disk. Unlike an ignored signal, a handled one is not
/// inherited by the program.
pub fn survive_size_limit() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing, and no other thread is running yet.
    unsafe {
        if libc::signal(libc::SIGXFSZ, do_nothing as *const () as libc::sighandler_t) == libc::SIG_IGN {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }
}

/// Registers what [`exit`] must save first. It gets the message, and must not block.
pub fn before_exit(save: impl Fn(&str) + Send + Sync + 'static) {
    LAST_WORDS.get_or_init(|| Box::new(save));
}

/// Ends the process from any thread. The kernel then kills the program.
pub fn exit(message: &str) -> ! {
    say(&format!("error: {message}"));
    if let Some(save) = LAST_WORDS.get() {
        save(message);
    }
    std::process::exit(STATUS.into())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// The test runs itself again, as the hook ends its process.
    #[test]
    fn a_panic_in_another_thread_ends_the_process() {
        const INNER: &str = "PANIC_IN_A_THREAD";
        if std::env::var_os(INNER).is_some() {
            super::exit_on_panic();
            super::before_exit(|message| super::say(&format!("saved {}", message.contains("engine broke"))));
            let _ = std::thread::spawn(|| panic!("engine broke")).join();
            return;
        }
        let mut again = Command::new(std::env::current_exe().unwrap());
        let ran = again.arg("a_panic_in_another_thread").env(INNER, "1").output().unwrap();
        let stderr = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(ran.status.code(), Some(125));
        assert!(stderr.contains("internal error at ") && stderr.contains("saved true"), "{stderr}");
    }
}
