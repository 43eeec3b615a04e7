//! A loopback port that can stop and start listening without being lost to another test.

use std::{
    future::poll_fn,
    io,
    net::{Ipv4Addr, SocketAddr},
    task::{Poll, Waker},
};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

#[derive(Debug)]
pub(super) struct Port {
    addr: SocketAddr,
    /// Bound but never listening: it keeps the port ours while dials to it are refused.
    _reservation: TcpSocket,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    listener: Option<TcpListener>,
    acceptor: Option<Waker>,
    retired: bool,
}

impl Port {
    pub(super) fn reserve() -> io::Result<Self> {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { addr: reservation.local_addr()?, _reservation: reservation, state: Mutex::default() })
    }

    pub(super) fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Takes effect before it returns.
    pub(super) fn set_open(&self, open: bool) -> io::Result<()> {
        let mut state = self.state.lock();
        if !open {
            state.listener = None;
        } else if state.listener.is_none() && !state.retired {
            state.listener = Some(bind(self.addr)?.listen(4096)?);
            if let Some(acceptor) = state.acceptor.take() {
                acceptor.wake();
            }
        }
        Ok(())
    }

    /// Closes the port for good.
    pub(super) fn retire(&self) {
        *self.state.lock() = State { retired: true, ..State::default() };
    }

    pub(super) async fn accept(&self) -> io::Result<TcpStream> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            state.acceptor = Some(cx.waker().clone());
            match &state.listener {
                Some(listener) => listener.poll_accept(cx).map_ok(|(stream, _)| stream),
                None => Poll::Pending,
            }
        })
        .await
    }
}

fn bind(addr: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    // The BSDs need this for two sockets to share an address. On Linux it would let two
    // reservations be given the same port.
    #[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
    socket.set_reuseport(true)?;
    socket.bind(addr)?;
    Ok(socket)
}
