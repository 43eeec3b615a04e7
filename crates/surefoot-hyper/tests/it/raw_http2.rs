//! An HTTP/2 server written frame by frame, for endings that no library sends on request.

use h2::Reason;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

pub(crate) struct Peer(TcpStream);

impl Peer {
    /// Accepts a connection and reads its first request to the end.
    pub(crate) async fn accept_request(listener: &TcpListener) -> Self {
        let mut peer = Self(listener.accept().await.unwrap().0);
        peer.0.read_exact(&mut [0; 24]).await.unwrap();
        peer.write(SETTINGS, 0, 0, &[]).await;
        peer.request().await;
        peer
    }

    /// Reads to the end of the next request, and returns its stream.
    pub(crate) async fn request(&mut self) -> u32 {
        self.skip_to(|kind, flags| matches!(kind, DATA | HEADERS) && flags & END_STREAM != 0).await
    }

    pub(crate) async fn allow_one_stream(&mut self) {
        self.write(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, 1]).await;
        // One acknowledgement for the opening settings, and one for these.
        for _ in 0..2 {
            self.skip_to(|kind, flags| kind == SETTINGS && flags == ACK).await;
        }
    }

    pub(crate) async fn ok(&mut self, stream: u32) {
        self.write(HEADERS, END_HEADERS | END_STREAM, stream, &[0x88]).await;
    }

    pub(crate) async fn begin_ok(&mut self, stream: u32) {
        self.write(HEADERS, END_HEADERS, stream, &[0x88]).await;
        self.write(DATA, 0, stream, b"half").await;
    }

    pub(crate) async fn end(&mut self, stream: u32) {
        self.write(DATA, END_STREAM, stream, &[]).await;
    }

    pub(crate) async fn reset(&mut self, stream: u32, reason: Reason) {
        self.write(RST_STREAM, 0, stream, &u32::from(reason).to_be_bytes()).await;
    }

    pub(crate) async fn go_away(&mut self, last_stream: u32, reason: Reason) {
        self.write(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), u32::from(reason).to_be_bytes()].concat()).await;
    }

    /// Closes in good order, so that the client reads all that was written.
    pub(crate) async fn close(mut self) {
        self.0.shutdown().await.unwrap();
        _ = self.0.read_to_end(&mut Vec::new()).await;
    }

    async fn skip_to(&mut self, wanted: impl Fn(u8, u8) -> bool) -> u32 {
        loop {
            let [high, middle, low, kind] = self.0.read_u32().await.unwrap().to_be_bytes();
            let (flags, stream) = (self.0.read_u8().await.unwrap(), self.0.read_u32().await.unwrap());
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            self.0.read_exact(&mut vec![0; length]).await.unwrap();
            if wanted(kind, flags) {
                return stream;
            }
        }
    }

    async fn write(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        self.0.write_all(&[&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()).await.unwrap();
    }
}
