#include "cli/plan/svg.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

namespace troupe::cli {
namespace {

using Json = nlohmann::json;

using Span = Timeline::Span;

constexpr int left_margin = 130;
constexpr int top = 78;
constexpr int plot_width = 1000;
constexpr int lane_height = 26;

struct LegendEntry {
  std::string_view label;
  std::string_view colour;
};

constexpr std::array legend{LegendEntry{"copy", "#8a94a6"}, LegendEntry{"reduce", "#d55e00"},
                            LegendEntry{"frame within a host", "#009e73"},
                            LegendEntry{"frame between hosts", "#0072b2"}};

// Escapes text for XML. A chip's name comes from a user's file, and may be invalid UTF-8. Converting the text
// to JSON and back replaces any invalid bytes.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter :
       Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace)).get<std::string>()) {
    if (letter == '<' || letter == '>' || letter == '&') {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return safe;
}

std::string label(double x, double y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y, attributes, escaped(text));
}

std::string draw_span(const Span& span, double duration, const Topology& topology) {
  const bool on_wire = span.kind == Span::Kind::wire;
  const LegendEntry& entry =
      legend.at(static_cast<std::size_t>(span.kind) + (span.level > topology.host_level() ? 1 : 0));
  const int row = !on_wire ? 0 : span.level > topology.host_level() ? 2 : 1;
  constexpr double thinnest = 0.6;
  return fmt::format(
      "<rect x=\"{:.2f}\" y=\"{}\" width=\"{:.2f}\" height=\"6\" fill=\"{}\"><title>block "
      "{}{}</title></rect>\n",
      left_margin + span.start / duration * plot_width, 3 + 7 * row,
      std::max((span.end - span.start) / duration * plot_width - 0.4, thinnest), entry.colour, span.block,
      on_wire ? fmt::format(" to rank {}", span.peer) : "");
}

std::string draw_axis(double duration, int bottom) {
  constexpr int ticks = 5;
  std::string svg;
  for (int tick = 0; tick <= ticks; ++tick) {
    const int x = left_margin + plot_width * tick / ticks;
    svg += fmt::format("<path d=\"M{} {}V{}\" stroke=\"#ccc\"/>\n", x, top - 4, bottom);
    svg +=
        label(x, top - 8, format_quantity(duration * tick / ticks, Unit::seconds), " text-anchor=\"middle\"");
  }
  return svg;
}

std::string draw_legend(std::size_t coarsening) {
  std::string svg;
  int x = left_margin;
  for (const LegendEntry& entry : legend) {
    svg += fmt::format("<rect x=\"{}\" y=\"36\" width=\"18\" height=\"8\" fill=\"{}\"/>\n", x, entry.colour) +
           label(x + 24, 44, entry.label);
    x += 48 + 7 * static_cast<int>(entry.label.size());
  }
  return svg + label(x, 44,
                     coarsening > 1 ? fmt::format("Modelled times; a bar stands for {} chunks.", coarsening)
                                    : "Modelled times.");
}

}  // namespace

std::string draw_timeline(const Timeline& timeline, const Topology& topology, std::string_view title) {
  double duration = 1e-9;
  for (const Span& span : timeline.spans) duration = std::max(duration, span.end);
  std::vector<std::string> lanes(topology.ranks());
  for (const Span& span : timeline.spans) lanes[span.rank] += draw_span(span, duration, topology);

  const int bottom = top + topology.ranks() * lane_height;
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
      left_margin + plot_width + 50, bottom + 12);
  svg += label(10, 22, title, " font-size=\"15\"") + draw_legend(timeline.coarsening) +
         draw_axis(duration, bottom);
  for (int rank = 0; rank < topology.ranks(); ++rank) {
    const int host = topology.levels[topology.host_level()].group_of[rank];
    svg += fmt::format("<g class=\"lane\" transform=\"translate(0 {})\">\n", top + rank * lane_height);
    svg += fmt::format("<rect width=\"{}\" height=\"{}\" opacity=\"{}\"/>\n", left_margin + plot_width,
                       lane_height - 1, host % 2 == 0 ? 0.03 : 0.08);
    svg += label(10, 17, fmt::format("rank {} (host {})", rank, host)) + lanes[rank] + "</g>\n";
  }
  return svg + "</svg>\n";
}

}  // namespace troupe::cli
