//! An nginx process on loopback, and a client of it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use http::{Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use surefoot::{Body, HttpService, OriginLayer, Phase};
use surefoot_test::drills::{Account, Policy};
use tempfile::TempDir;
use tower::{BoxError, Layer, ServiceExt};

pub(crate) const TUNED: &str = include_str!("../../tuned.conf");
pub(crate) const DEFAULTS: &str = include_str!("../../defaults.conf");
const MAIN: &str = include_str!("../../main.conf");

/// Stops when dropped.
pub(crate) struct Nginx {
    pub(crate) addr: SocketAddr,
    process: Child,
    folder: TempDir,
}

impl Nginx {
    pub(crate) async fn start(site: &str, policy: &Policy, [a, b]: [SocketAddr; 2]) -> Result<Self, BoxError> {
        let addr = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let millis = |time: Duration| format!("{}ms", time.as_millis());
        let settings = [
            ("%LISTEN%", addr.to_string()),
            ("%NODE_A%", a.to_string()),
            ("%NODE_B%", b.to_string()),
            ("%ATTEMPTS%", policy.attempts.to_string()),
            ("%DEADLINE%", millis(policy.deadline)),
            ("%CONNECT%", millis(policy.connect)),
            ("%SEND%", millis(policy.send)),
            ("%READ%", millis(policy.read)),
        ];
        let site = settings.iter().fold(site.to_owned(), |site, (name, value)| site.replace(name, value));
        let folder = TempDir::new()?;
        fs::write(folder.path().join("main.conf"), MAIN)?;
        fs::write(folder.path().join("site.conf"), site)?;
        let process = command().arg("-p").arg(folder.path()).args(["-c", "main.conf", "-e", "error.log"]).spawn()?;

        let mut nginx = Self { addr, process, folder };
        for _ in 0..2000 {
            // It writes this file once it is listening.
            if nginx.folder.path().join("nginx.pid").exists() {
                return Ok(nginx);
            } else if nginx.process.try_wait()?.is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Err(format!("nginx did not start: {}", nginx.log()?).into())
    }

    /// A client that sends each request through nginx once, and keeps it running.
    pub(crate) fn stack(self) -> Result<impl HttpService + Clone + Send + use<>, BoxError> {
        let client = OriginLayer::new(&self.addr.to_string())?.layer(bare_client());
        let nginx = Arc::new(self);
        Ok(client.map_result(move |answer| Ok::<_, BoxError>(nginx.account_for(answer?)?)))
    }

    fn account_for<B>(&self, mut response: Response<B>) -> io::Result<Response<B>> {
        let tried = response.headers().get("x-tried").and_then(|tried| tried.to_str().ok()).unwrap_or_default();
        let attempts = tried.matches("127.0.0.1").count();
        let log = if response.status() == StatusCode::GATEWAY_TIMEOUT { self.log()? } else { String::new() };
        let expired = log.lines().find(|line| line.contains("upstream timed out")).map(|line| match line {
            _ if line.contains("while connecting") => Phase::Connect,
            _ if line.contains("while sending") => Phase::Send,
            _ if line.contains("while reading") => Phase::Read,
            _ => Phase::Unknown,
        });
        response.extensions_mut().insert(Account::new(attempts, expired));
        Ok(response)
    }

    fn log(&self) -> io::Result<String> {
        fs::read_to_string(self.folder.path().join("error.log"))
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// hyper's pooled client, with nothing added.
pub(crate) fn bare_client() -> Client<HttpConnector, Body> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    Client::builder(TokioExecutor::new()).build(tcp)
}

pub(crate) fn version() -> Result<String, String> {
    let output = command().arg("-v").output().map_err(|error| {
        format!(
            "cannot run nginx ({error}); install 1.19.5 or later (`apt-get install nginx`), or set NGINX to its path"
        )
    })?;
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}

fn command() -> Command {
    let mut command = Command::new(env::var_os("NGINX").unwrap_or("nginx".into()));
    // Debian keeps it where only root's PATH looks.
    command.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default()));
    command
}
