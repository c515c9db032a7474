//! The ratios as bars, each with a tick at its target.

use std::fmt::Write as _;

use super::Ratio;

const LABEL_WIDTH: f64 = 360.0;
const BAR_WIDTH: f64 = 340.0;
const ROW_HEIGHT: usize = 24;

pub(super) fn draw(ratios: &[Ratio]) -> String {
    let largest = ratios
        .iter()
        .map(|ratio| ratio.measured.max(ratio.target))
        .fold(1.0, f64::max);
    let x = |ratio: f64| LABEL_WIDTH + BAR_WIDTH * ratio / largest;
    let (width, height) = (
        LABEL_WIDTH + BAR_WIDTH + 20.0,
        (ratios.len() + 2) * ROW_HEIGHT,
    );
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="18">Toolbound's cost as a multiple of the peer's. Shorter is better; a tick marks the target, and the dashes mark 1.</text>
<path d="M{:.1} 28V{}" stroke="#999" stroke-dasharray="3"/>
"##,
        x(1.0),
        height - 8,
    );
    for (
        row,
        Ratio {
            work,
            measured,
            target,
        },
    ) in ratios.iter().enumerate()
    {
        let (top, colour) = (
            (row + 1) * ROW_HEIGHT + 12,
            if measured <= target {
                "#3b7dd8"
            } else {
                "#e08a1e"
            },
        );
        let (baseline, bar) = (top + 12, x(*measured) - LABEL_WIDTH);
        let _ = writeln!(
            svg,
            r##"<text x="{}" y="{baseline}" text-anchor="end">{work}: {measured:.3}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{bar:.1}" height="16" fill="{colour}"/><path d="M{:.1} {}v20" stroke="#000"/>"##,
            LABEL_WIDTH - 8.0,
            x(*target),
            top - 2,
        );
    }
    svg + "</svg>\n"
}
