//! Load and goodput over time, side by side.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

use crate::clients::Contender;
use crate::scenario::{Run, Runs};
use crate::server::Model;

/// Okabe and Ito's colours, which readers with colour blindness can tell apart. Lines that often
/// coincide differ in width, the widest at the back.
fn style(contender: Contender) -> ShapeStyle {
    match contender {
        Contender::NoRetries => RGBColor(200, 200, 200).stroke_width(8),
        Contender::Naive => RGBColor(213, 94, 0).stroke_width(3),
        Contender::Tower => RGBColor(0, 158, 115).stroke_width(4),
        Contender::Resilience => RGBColor(230, 159, 0).stroke_width(2),
        Contender::Surefoot => RGBColor(0, 60, 150).stroke_width(2),
    }
}

/// Shades the model's seconds of trouble.
pub(crate) fn plot(path: &Path, title: &str, model: &Model, runs: &Runs) -> Result<(), Box<dyn Error>> {
    let page = SVGBackend::new(path, (960, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let (panels, legend) = page.titled(title, ("sans-serif", 22))?.split_vertically(335);
    let (left, right) = panels.split_horizontally(480);
    let seconds = runs[Contender::NoRetries].calls.len() as f64;

    let load: fn(&Run) -> &[usize] = |run| &run.load;
    let goodput: fn(&Run) -> &[usize] = |run| &run.goodput;
    for (panel, caption, series) in
        [(left, "Load: attempts a second", load), (right, "Goodput: successful calls a second", goodput)]
    {
        let highest = Contender::ALL.iter().flat_map(|&contender| series(&runs[contender])).max();
        let top = 1.08 * model.capacity.max(highest.map_or(0.0, |&count| count as f64));
        let mut chart = ChartBuilder::on(&panel)
            .caption(caption, ("sans-serif", 17))
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(52)
            .build_cartesian_2d(0.0..seconds, 0.0..top)?;
        let whole = |value: &f64| format!("{value:.0}");
        let mut axes = chart.configure_mesh();
        axes.disable_mesh().x_desc("seconds").x_labels(8).y_labels(6).label_style(("sans-serif", 15));
        axes.x_label_formatter(&whole).y_label_formatter(&whole).draw()?;

        let trouble = [(model.trouble.start as f64, 0.0), (model.trouble.end as f64, top)];
        chart.draw_series([Rectangle::new(trouble, RED.mix(0.06).filled())])?;
        chart.draw_series(LineSeries::new([(0.0, model.capacity), (seconds, model.capacity)], BLACK.mix(0.5)))?;
        let label = Text::new("capacity", (6, -15), ("sans-serif", 15));
        chart.draw_series([EmptyElement::at((0.0, model.capacity)) + label])?;
        for contender in Contender::ALL {
            let points =
                (0..).zip(series(&runs[contender])).map(|(second, &count)| (f64::from(second) + 0.5, count as f64));
            chart.draw_series(LineSeries::new(points, style(contender)))?;
        }
    }

    for (x, contender) in (70..).step_by(178).zip(Contender::ALL) {
        legend.draw(&PathElement::new([(x, 14), (x + 28, 14)], style(contender)))?;
        legend.draw(&Text::new(contender.name(), (x + 35, 8), ("sans-serif", 17)))?;
    }
    Ok(page.present()?)
}
