#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "../base/text.hpp"
#include "../schedule/topology.hpp"
#include "simulation.hpp"

namespace coll::detail::symbolic {

/// XML has no way to write most control characters.
inline std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&' || letter == '"') {
      escaped += concat("&#", static_cast<int>(letter), ";");
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return escaped;
}

/// A line for each rank, and an arrow for each message in the column of its step. Arrows between
/// hosts are orange, and the line of a rank at fault is red.
inline std::string draw(std::string_view caption, const topology& hosts,
                        std::span<const arrow> arrows, int faulty) {
  constexpr std::size_t most_arrows = 50'000;
  constexpr int left = 70, top = 70, column = 80, row = 32, letter = 7;
  int steps = 1;
  for (const arrow& each : arrows) steps = std::max(steps, each.depth);
  const std::string title =
      concat(caption,
             arrows.size() > most_arrows ? concat(" (the first ", most_arrows, " messages)") : "");
  const int right = left + steps * column;
  const int width = std::max(right, letter * static_cast<int>(title.size())) + 20;
  const int height = top + hosts.ranks * row;

  std::string svg = concat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", width, R"(" height=")", height,
      R"(" font-family="sans-serif" font-size="12">)", "\n",
      R"(<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6")",
      R"( orient="auto"><path d="M0 0L8 4L0 8z" fill="#444"/></marker>)", "\n",
      R"(<rect width="100%" height="100%" fill="white"/>)", "\n", R"(<text x="10" y="20">)",
      escape_xml(title), "</text>\n");
  for (int step = 0; step < steps; ++step) {
    svg += concat(R"(<text text-anchor="middle" y="48" x=")", left + step * column + column / 2,
                  R"(">step )", step + 1, "</text>\n");
  }
  for (int rank = 0; rank < hosts.ranks; ++rank) {
    const int y = top + rank * row;
    svg += concat(R"(<text x="10" y=")", y + 4, R"(">rank )", rank, R"(</text><path d="M)", left,
                  " ", y, "H", right, R"(" stroke=")", rank == faulty ? "red" : "#ccc", "\"/>\n");
  }
  for (const arrow& each : arrows.first(std::min(arrows.size(), most_arrows))) {
    const bool crosses = hosts.host_of[each.from] != hosts.host_of[each.to];
    const int x = left + each.depth * column;
    svg += concat(R"(<path d="M)", x - column + 6, " ", top + each.from * row, "L", x - 6, " ",
                  top + each.to * row, R"(" stroke=")", crosses ? "#d95f02" : "#1b6ca8",
                  "\" marker-end=\"url(#tip)\"><title>rank ", each.from, ", verb ", each.step, ": ",
                  each.bytes, " bytes to rank ", each.to, "</title></path>\n");
  }
  return svg + "</svg>\n";
}

}  // namespace coll::detail::symbolic
