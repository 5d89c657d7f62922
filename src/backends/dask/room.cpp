#include "room.hpp"

#include <map>

#include "demand.hpp"

namespace ebb::dask {

std::string_view worker_of(const Naming& naming, std::string_view process) {
  const auto stem = process.substr(0, process.rfind('-'));
  return is_digits(Naming::id_in(process)) && naming.owns(stem) ? stem : process;
}

Names needed_for_results(const State& state, const Naming& naming, const Names& workers) {
  constexpr double limitless = 1e15;
  struct Leaver {
    double room = 0;
    bool holds_results = false;
  };
  std::map<std::string_view, Leaver> leavers;
  for (const auto& name : workers) leavers[name];
  double room = 0;
  for (const auto& row : state.page.rows) {
    const auto leaver = leavers.find(worker_of(naming, row.name));
    double its = row.memory_limit > 0 ? fullest * static_cast<double>(row.memory_limit) : limitless;
    if (row.paused || (row.drained && leaver == leavers.end())) its = 0;
    if (leaver == leavers.end()) {
      room += its;
      continue;
    }
    leaver->second.room += its;
    leaver->second.holds_results |= row.results > 0;
  }
  Names needed;
  for (const auto& [name, leaver] : leavers) {
    if (!leaver.holds_results || room > static_cast<double>(state.held_bytes)) continue;
    needed.emplace_back(name);
    room += leaver.room;
  }
  return needed;
}

}  // namespace ebb::dask
