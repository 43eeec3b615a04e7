use std::fmt;

use super::Verdict;

/// Several stacks' verdicts. It prints as an aligned Markdown table, drill by drill.
#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: Vec<[String; 5]>,
}

impl Table {
    /// Adds one stack's verdicts. Of each one's violations, the table shows the first.
    pub fn add(&mut self, stack: &str, verdicts: &[Verdict]) {
        for verdict in verdicts {
            let result = if verdict.passed() { "pass" } else { "FAIL" };
            let violation = verdict.violations.first().map_or("", String::as_str);
            let row = [verdict.drill, stack, result, &verdict.measured, violation].map(|cell| cell.replace('|', "\\|"));
            let place = self.rows.iter().rposition(|other| other[0] == row[0]).map_or(self.rows.len(), |last| last + 1);
            self.rows.insert(place, row);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = ["Drill", "Stack", "Result", "Measured", "First violation"].map(String::from);
        let width = |column: usize| self.rows.iter().chain([&head]).map(|row| row[column].chars().count()).max();
        let rule: [String; 5] = std::array::from_fn(|column| "-".repeat(width(column).unwrap_or_default()));
        for row in [&head, &rule].into_iter().chain(&self.rows) {
            row.iter().zip(&rule).try_for_each(|(cell, rule)| write!(f, "| {cell:0$} ", rule.len()))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
