#pragma once

#include "ebb/sim/sweep.hpp"

// Pictures in SVG, which gnuplot draws. These throw Failure.
namespace ebb::cli {

// So that a long replay is not run in vain.
void check_plotter();
void plot(const sim::Timeline& timeline, const std::filesystem::path& file);
void plot(const sim::Sweep& sweep, const std::filesystem::path& file);

struct Bill {
  const char* key;
  std::string title;
  const sim::Outcome* outcome;
};
void plot(const std::vector<Bill>& bills, const std::filesystem::path& file);

}  // namespace ebb::cli
