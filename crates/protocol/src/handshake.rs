//! The first message: the device states its version and hands over the file that both will map.
//!
//! The file starts with the channel's rings. The device grows it for the memory that the two share.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

use crate::ring::{self, End, Rings};
use crate::{Channel, VERSION};

/// The shared file's name, as `/proc/PID/maps` shows it after `/memfd:`.
pub const MEMORY_NAME: &str = "warpstep-memory";

#[derive(Debug, Clone, Copy)]
pub struct Greeting {
    /// Whether the client should send [`crate::Request::Log`].
    pub log_calls: bool,
    /// Whether it should send [`crate::Request::CallFailed`].
    pub report_errors: bool,
}

/// The device's half.
pub fn accept(socket: UnixStream, greeting: Greeting) -> io::Result<(Channel, File)> {
    let file = File::from(memfd_create(MEMORY_NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(ring::SIZE as u64)?;
    // A client that cut the file short would crash the device at its next access.
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    let rings = Rings::map(&file, End::Device)?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let files = [file.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&files));
    let (version, flags) =
        (VERSION.to_le_bytes(), [greeting.log_calls, greeting.report_errors].map(u8::from));
    let parts = [IoSlice::new(&version), IoSlice::new(&flags)];
    retry_on_intr(|| sendmsg(&socket, &parts, &mut control, SendFlags::NOSIGNAL))?;
    Ok((Channel::new(rings, socket), file))
}

/// The client's half.
pub fn connect(socket: UnixStream) -> io::Result<(Channel, File, Greeting)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let (mut version, mut flags) = ([0; 4], [0; 2]);
    let mut parts = [IoSliceMut::new(&mut version), IoSliceMut::new(&mut flags)];
    retry_on_intr(|| recvmsg(&socket, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let file = File::from(file.ok_or(ErrorKind::ConnectionRefused)?);
    let version = u32::from_le_bytes(version);
    if version != VERSION {
        return Err(io::Error::other(format!("the device speaks version {version}, not {VERSION}")));
    }
    let rings = Rings::map(&file, End::Client)?;
    Ok((
        Channel::new(rings, socket),
        file,
        Greeting { log_calls: flags[0] != 0, report_errors: flags[1] != 0 },
    ))
}
