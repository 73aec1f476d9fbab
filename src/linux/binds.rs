//! Sees which addresses a process tries to bind, through a seccomp filter that reports each call and changes none.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use super::syscalls::checked;

/// From now on each `bind` of this process and its descendants waits for `answer` on the descriptor that is returned.
///
/// Without CAP_SYS_ADMIN in its user namespace, the kernel allows that only if the process also gives up new privileges.
pub fn watch() -> io::Result<OwnedFd> {
    install().or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            rustix::thread::set_no_new_privs(true)?;
            install()
        }
        _ => Err(error),
    })
}

fn install() -> io::Result<OwnedFd> {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        // Loads the call's number, and skips one step unless it is that of `bind`.
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_bind as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // TSYNC_ESRCH has no effect here, but kernels before 5.7 refuse it, and not all of those can let a call continue.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        | libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    // SAFETY: the kernel copies the program, which outlives the call, and the new descriptor has no other owner.
    unsafe {
        let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(checked(listener as libc::c_int)?))
    }
}

/// Lets one waiting call go on, and gives its port if it binds that on every address. Blocks unless `listener` is readable.
pub fn answer(listener: &OwnedFd) -> Option<u16> {
    // SAFETY: the struct is plain data, which the kernel wants zeroed, and the request writes exactly one.
    let call = unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)).ok()?;
        call
    };
    let mut address = [0; 24];
    let address = &mut address[..call.data.args[2].min(24) as usize];
    let read = File::open(format!("/proc/{}/mem", call.pid))
        .and_then(|memory| memory.read_exact_at(address, call.data.args[1]));
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
    // SAFETY: the request reads one reply, which outlives the call.
    let sent = checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) });
    // If the reply was taken then the caller was still waiting, so the memory that was read was its own.
    read.and(sent).ok().and_then(|_| wildcard_port(address))
}

/// `address` is a `sockaddr` of any family.
fn wildcard_port(address: &[u8]) -> Option<u16> {
    let ip = match i32::from(u16::from_ne_bytes(*address.first_chunk()?)) {
        libc::AF_INET => address.get(4..8)?,
        libc::AF_INET6 => address.get(8..24)?,
        _ => return None,
    };
    Some(u16::from_be_bytes([address[2], address[3]])).filter(|port| *port != 0 && ip.iter().all(|byte| *byte == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fixed_port_on_every_address_counts() {
        let port = |family: i32, rest: &[u8]| wildcard_port(&[&(family as u16).to_ne_bytes(), rest].concat());
        assert_eq!(port(libc::AF_INET, &[1, 2, 0, 0, 0, 0]), Some(258));
        assert_eq!(port(libc::AF_INET6, &[&[0, 80][..], &[0; 20]].concat()), Some(80));
        assert_eq!(port(libc::AF_INET, &[1, 2, 127, 0, 0, 1]), None);
        assert_eq!(port(libc::AF_INET, &[0; 6]), None);
        assert_eq!(port(libc::AF_INET6, &[0, 80, 0]), None);
        assert_eq!(port(libc::AF_UNIX, &[1, 2, 0, 0, 0, 0]), None);
    }
}
