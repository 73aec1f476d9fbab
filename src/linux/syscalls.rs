//! The system calls that have no safe wrapper. Besides the allocator, only this file and `binds` use `unsafe`.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::Pid;

pub(super) fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets tokio wait for a descriptor.
pub fn watch(descriptor: OwnedFd) -> io::Result<tokio::io::unix::AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as it lives.
    Ok(unsafe { tokio::io::unix::AsyncFd::register(descriptor) }?)
}

/// Proof that this process has one thread, which is what makes `fork` sound.
#[derive(Clone, Copy)]
pub struct SingleThread(());

impl SingleThread {
    /// The keeper asks once, as it starts. Neither it nor a shim ever starts a thread.
    pub fn check() -> Option<Self> {
        (std::fs::read_dir("/proc/self/task").ok()?.count() == 1).then_some(Self(()))
    }

    /// Gives the child's id in the parent, and `None` in the child.
    ///
    /// The C library's `fork` would reset its own locks and the allocator's, at the cost of a page each in every shim.
    pub fn fork(self) -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, the child inherits no lock or allocator state in mid-change, so none needs
        // resetting. `clone` with no flag but the exit signal and no new stack is `fork`.
        let child = unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) };
        checked(child as libc::c_int).map(Pid::from_raw)
    }
}

/// Ends a forked process without running the exit handlers that it inherited.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}

fn signal_set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> libc::c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid set, and both callers pass a function that only writes to it.
    unsafe {
        fill(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Every signal, as something to read. After a fork each process reads its own from the one descriptor.
pub struct Signals(OwnedFd);

impl Signals {
    /// Also forgets what `nohup` or a shell ignored, which Pods would otherwise inherit.
    pub fn capture() -> io::Result<Self> {
        let all = signal_set(libc::sigfillset);
        // SAFETY: the set is initialised, no handler is installed, and the new descriptor has no other owner.
        unsafe {
            checked(libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut()))?;
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            let fd = checked(libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    pub fn fd(&self) -> &OwnedFd {
        &self.0
    }

    /// The number of the next pending signal.
    pub fn next(&self) -> Option<i32> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        info.first_chunk().copied().map(i32::from_ne_bytes)
    }

    /// Lets signals through again, for the program that this process is about to become.
    pub fn release(&self) {
        let none = signal_set(libc::sigemptyset);
        // SAFETY: the set is initialised.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut()) };
    }
}

/// Asks for SIGIO whenever a file is removed from `folder`. Unlike inotify, this has no limit per user.
pub fn signal_removals(folder: BorrowedFd) -> io::Result<()> {
    const DN_DELETE: libc::c_uint = 0x8;
    const DN_MULTISHOT: libc::c_uint = 0x8000_0000;
    // SAFETY: `F_NOTIFY` takes an integer and touches no memory.
    checked(unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, DN_DELETE | DN_MULTISHOT) }).map(drop)
}

/// Gives this process mounts of its own, inside a new user namespace if `as_user`.
pub fn unshare_mounts(as_user: bool) -> io::Result<()> {
    let flags = libc::CLONE_NEWNS | if as_user { libc::CLONE_NEWUSER } else { 0 };
    // SAFETY: neither flag unshares the descriptor table, so every descriptor stays valid.
    checked(unsafe { libc::unshare(flags) }).map(drop)
}

/// Sets the address and netmask of an interface, or of an alias such as `lo:1`.
pub fn set_address(socket: BorrowedFd, interface: &CStr, address: Ipv4Addr, mask: Ipv4Addr) -> io::Result<()> {
    for (request, value) in [(libc::SIOCSIFADDR, address), (libc::SIOCSIFNETMASK, mask)] {
        // SAFETY: `ifreq` is plain data, for which zeroes are valid.
        let mut change: libc::ifreq = unsafe { std::mem::zeroed() };
        for (to, from) in change.ifr_name.iter_mut().zip(interface.to_bytes()) {
            *to = *from as libc::c_char;
        }
        let mut data = [0; 14];
        for (to, from) in data[2..].iter_mut().zip(value.octets()) {
            *to = from as libc::c_char;
        }
        change.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data: data };
        // SAFETY: both requests read one `ifreq`, which outlives the call.
        checked(unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &change) })?;
    }
    Ok(())
}

/// The IPv4 address of each interface that is up, with the interface's name.
pub fn interface_addresses() -> Vec<(String, Ipv4Addr)> {
    let mut found = Vec::new();
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is only read, only before it is freed, and an address only as the family that it states.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return found;
        }
        let mut next = first;
        while let Some(interface) = next.as_ref() {
            let is_up = interface.ifa_flags & libc::IFF_UP as libc::c_uint != 0;
            if is_up && interface.ifa_addr.as_ref().is_some_and(|address| i32::from(address.sa_family) == libc::AF_INET)
            {
                let address = interface.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr;
                let name = CStr::from_ptr(interface.ifa_name).to_string_lossy().into_owned();
                found.push((name, Ipv4Addr::from(address.to_ne_bytes())));
            }
            next = interface.ifa_next;
        }
        libc::freeifaddrs(first);
    }
    found
}

/// Whether any process has this plain file open for writing, which is when Linux refuses a read lease on it. `None` if no
/// lease can be had in any case, as on another user's file.
pub fn is_open_for_writing(file: &std::path::Path) -> Option<bool> {
    /// Missing from the `libc` crate.
    const F_SETSIG: libc::c_int = 10;
    let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
    let file = rustix::fs::open(file, flags, rustix::fs::Mode::empty()).ok()?;
    // SAFETY: the descriptor is open, and each command takes one integer.
    let control = |command, argument: libc::c_int| checked(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) });
    // A writer that comes during the lease causes a signal. The usual one would end this process, and SIGURG is ignored.
    control(F_SETSIG, libc::SIGURG).ok()?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(true),
    }
}
