//! Prints the drills' table, and fails if Surefoot does.

use surefoot_drills::{naive, surefoot};
use surefoot_test::drills::{Drills, Policy, Table};
use tower::BoxError;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let policy = Policy::default;
    let ours = Drills::new(policy(), async move |nodes| surefoot(&policy(), nodes)).all().await?;
    let theirs = Drills::new(policy(), async move |nodes| naive(&policy(), nodes)).all().await?;

    let mut table = Table::default();
    table.add("Surefoot", &ours);
    table.add("naive", &theirs);
    print!("{table}");
    ours.iter().find(|verdict| !verdict.passed()).map_or(Ok(()), |failed| Err(failed.to_string().into()))
}
