use hyper_util::rt::TokioExecutor;

/// Spawns the tasks of HTTP/2 connections on Tokio. It appears in [`Builder::tune_http2`](crate::Builder::tune_http2).
#[derive(Clone, Debug)]
pub struct Executor(pub(crate) TokioExecutor);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        // Each request's task is as large as a whole connection's, and spawning moves it many times.
        self.0.execute(Box::pin(future));
    }
}
