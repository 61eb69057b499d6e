//! Runs a function in a child process, so that no input can make it overflow this one's stack,
//! use up its memory or keep it busy. That is for parsers which bound none of the three.

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{mem, ptr, thread};

const STACK_BYTES: usize = 64 << 20;
const SIGNAL_STACK_BYTES: usize = 256 << 10;
const WATCH_INTERVAL: Duration = Duration::from_millis(10);
/// For a child that uses no time and does not answer either, such as one that was stopped.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// What one call may use.
#[derive(Clone, Copy)]
pub struct Budget {
    pub memory_bytes: u64,
    pub cpu_time: Duration,
}

#[derive(Clone, Copy)]
pub struct Job {
    /// It runs after a fork, so it may allocate but must take no other lock.
    pub work: fn(&[u8]) -> Vec<u8>,
    /// For an input of this length.
    pub budget: fn(usize) -> Budget,
}

/// A child that serves one call after another. It ends when this is dropped.
pub struct Confined {
    pid: libc::pid_t,
    socket: UnixStream,
}

impl Confined {
    pub fn start(job: Job) -> io::Result<Self> {
        let (socket, childs_socket) = UnixStream::pair()?;
        socket.set_read_timeout(Some(LONGEST_SILENCE))?;
        socket.set_write_timeout(Some(LONGEST_SILENCE))?;
        // SAFETY: the child never returns. Of the locks that another thread may hold now, it takes
        // only those of the allocator and of `pthread_create`, which libc resets at a fork.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(socket);
                Child { job, socket: childs_socket, ceiling: Mutex::new(None) }.run()
            }
            pid => Ok(Self { pid, socket }),
        }
    }

    /// After an error the child is gone: the input was too much for its stack or its budget.
    pub fn call(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        let answer = send(&self.socket, input).and_then(|()| receive(&self.socket));
        let is_silent = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock;
        if answer.as_ref().is_err_and(is_silent) {
            // SAFETY: its socket is still open, so the pid is still that of our child.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
        }
        answer
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.pid, ptr::null_mut(), 0) };
    }
}

fn send(mut socket: &UnixStream, message: &[u8]) -> io::Result<()> {
    socket.write_all(&message.len().to_ne_bytes())?;
    socket.write_all(message)
}

fn receive(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut message = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut message)?;
    Ok(message)
}

/// One thread works, on a stack of a known size, and the other watches what it uses.
struct Child {
    job: Job,
    socket: UnixStream,
    /// The usage at which the present call has spent its budget.
    ceiling: Mutex<Option<Budget>>,
}

impl Child {
    fn run(&self) -> ! {
        self.leave_the_parents_affairs();
        // SAFETY: the attributes are initialised before use, and `self` lives until the process
        // ends. `std::thread` is of no use here, as it takes a lock that a fork can leave held.
        unsafe {
            let (mut attributes, mut worker) = (mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
            let child = ptr::from_ref(self).cast_mut().cast();
            if libc::pthread_create(&mut worker, &attributes, work, child) != 0 {
                end(0);
            }
        }
        loop {
            thread::sleep(WATCH_INTERVAL);
            let (ceiling, used) = (self.ceiling.lock(), usage());
            if let Some(most) = *ceiling.unwrap_or_else(PoisonError::into_inner)
                && (used.memory_bytes > most.memory_bytes || used.cpu_time > most.cpu_time)
            {
                end(0);
            }
        }
    }

    /// The parent's signal handlers must not run here, and its pipes must not be held open. A
    /// crash ends the child quietly, with no core file.
    fn leave_the_parents_affairs(&self) {
        // SAFETY: the set and the action are valid, and the handler only ends the process. Nothing
        // in the child uses another descriptor than its socket.
        unsafe {
            let (mut blocked, mut action) = (mem::zeroed(), mem::zeroed::<libc::sigaction>());
            libc::sigfillset(&mut blocked);
            action.sa_sigaction = end as extern "C" fn(c_int) -> ! as usize;
            action.sa_flags = libc::SA_ONSTACK;
            for crash in [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL] {
                libc::sigdelset(&mut blocked, crash);
                libc::sigaction(crash, &action, ptr::null_mut());
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, ptr::null_mut());
            for descriptor in (0..1024).filter(|&it| it != self.socket.as_raw_fd()) {
                libc::close(descriptor);
            }
        }
    }

    fn serve(&self) -> io::Result<()> {
        let memory_at_start = usage().memory_bytes;
        loop {
            let input = receive(&self.socket)?;
            let (budget, used) = ((self.job.budget)(input.len()), usage());
            // The system tells only the peak of memory, which an earlier call may have set.
            self.set_ceiling(Some(Budget {
                memory_bytes: used.memory_bytes.max(memory_at_start + budget.memory_bytes),
                cpu_time: used.cpu_time + budget.cpu_time,
            }));
            let output = (self.job.work)(&input);
            self.set_ceiling(None);
            send(&self.socket, &output)?;
        }
    }

    fn set_ceiling(&self, ceiling: Option<Budget>) {
        *self.ceiling.lock().unwrap_or_else(PoisonError::into_inner) = ceiling;
    }
}

extern "C" fn work(child: *mut c_void) -> *mut c_void {
    let signal_stack = vec![0u8; SIGNAL_STACK_BYTES].leak();
    let signal_stack = libc::stack_t {
        ss_sp: signal_stack.as_mut_ptr().cast(),
        ss_size: signal_stack.len(),
        ss_flags: 0,
    };
    // SAFETY: that memory is never freed, and `Child::run` passes itself and never returns.
    let child = unsafe {
        libc::sigaltstack(&signal_stack, ptr::null_mut());
        &*child.cast::<Child>()
    };
    // The only way out is an error, which is that the parent has closed its end.
    let _ = child.serve();
    end(0)
}

extern "C" fn end(_signal: c_int) -> ! {
    // SAFETY: it may be called anywhere, and runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

/// This process's peak of memory, and its CPU time so far.
fn usage() -> Budget {
    // SAFETY: zeros are a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Budget {
        memory_bytes: usage.ru_maxrss as u64 * unit,
        cpu_time: Duration::new(usage.ru_utime.tv_sec as u64, usage.ru_utime.tv_usec as u32 * 1000),
    }
}
