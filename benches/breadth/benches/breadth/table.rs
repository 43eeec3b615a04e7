use std::time::Duration;

use breadth_bench::{Case, Cases};

/// The name of the subject, after the bare service and ours, that a feature is added to.
pub(crate) const WITHOUT: &str = "without";

/// A case's subjects are the bare service, then Surefoot, then any peers.
pub(crate) struct Table(Cases);

impl Table {
    pub(crate) fn start() -> Self {
        println!("| Case | Surefoot adds | Peers add | Ratio to the best peer |\n|---|---|---|---|");
        Self(Cases::new(Duration::from_millis(5)))
    }

    pub(crate) fn row(&self, name: &str, case: impl Future<Output = Case>) {
        let Some((names, timings)) = self.0.run(name, case) else { return };
        let base = names.iter().position(|name| *name == WITHOUT).unwrap_or(0);
        let ours = |times: &[f64]| times[1] - times[base];

        let mut peers: Vec<_> = (2..names.len()).filter(|&peer| peer != base).collect();
        peers.sort_by(|&a, &b| timings.overhead(a).total_cmp(&timings.overhead(b)));
        let (peers, ratio) = match peers.first() {
            Some(&best) => {
                let cells: Vec<_> =
                    peers.iter().map(|&peer| format!("{} {:.0} ns", names[peer], timings.overhead(peer))).collect();
                (cells.join(", "), format!("{:.2}", timings.median(|times| ours(times) / (times[best] - times[0]))))
            }
            None => ("none does this".into(), String::new()),
        };
        println!("| {name} | {:.0} ns | {peers} | {ratio} |", timings.median(ours));
    }
}
