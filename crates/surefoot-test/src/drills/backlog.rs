//! A port at which a dial really hangs, whoever makes it.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::timeout,
};

/// A listener that never accepts. Its queue is full, so the kernel drops every SYN.
pub(super) struct FullBacklog {
    pub(super) addr: SocketAddr,
    _held: (TcpListener, Vec<TcpStream>),
}

impl FullBacklog {
    pub(super) async fn open() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(1)?;
        let (addr, mut queued) = (listener.local_addr()?, Vec::new());
        while queued.len() < 16 {
            match timeout(Duration::from_millis(100), TcpStream::connect(addr)).await {
                Ok(stream) => queued.push(stream?),
                Err(_) => return Ok(Self { addr, _held: (listener, queued) }),
            }
        }
        Err(io::Error::other("this system ignores a listener's backlog, so a dial cannot be made to hang"))
    }
}
