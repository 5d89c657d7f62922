#include "fit.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/policy/schedule.hpp"

namespace ebb::sim {
namespace {

constexpr std::int64_t boundless_memory = std::int64_t{1} << 62;

// Whether it would start in the empty pool, whose roomiest shapes are taken first.
bool could_run(const Request& request, const SimulatedPool& simulated, const std::vector<Kind>& kinds) {
  std::vector<std::pair<std::int64_t, int>> shapes;  // pieces on each, and how many
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const int pieces = std::min(kinds[i].size.times(request.piece), request.one_per_worker ? 1 : unbounded);
    shapes.emplace_back(pieces, simulated.pool.shapes[i].max);
  }
  std::ranges::sort(shapes, std::greater{});
  int room = policy::highest_max(simulated.pool);
  std::int64_t placed = 0;
  for (const auto& [pieces, most] : shapes) {
    placed += pieces * std::min(room, most);
    room -= std::min(room, most);
  }
  return placed >= request.pieces;
}

}  // namespace

std::vector<Kind> kinds_of(const SimulatedPool& simulated) {
  std::vector<Kind> kinds;
  for (const auto& shape : simulated.pool.shapes) {
    Resources& size = kinds.emplace_back(Kind{shape.name, {shape.size.millicores, shape.size.memory}}).size;
    if (size.memory == 0) size.memory = boundless_memory;
    for (const auto& [name, amount] : shape.size.named) {
      if (name.starts_with("gpu")) size.named[name] = amount;
    }
  }
  return kinds;
}

std::int64_t capacity_of(const SimulatedPool& simulated) {
  const int max = policy::highest_max(simulated.pool);
  double all = 0;
  double largest = 0;
  for (const auto& shape : simulated.pool.shapes) {
    all += static_cast<double>(shape.size.millicores) * std::min(max, shape.max);
    largest = std::max(largest, static_cast<double>(shape.size.millicores));
  }
  return std::llround(std::min(all, largest * max));
}

std::optional<Request> request_of(const Job& job, const Trace& trace, const SimulatedPool& simulated,
                                  const std::vector<Kind>& kinds, bool exclusive) {
  const auto cut_into = [&](int pieces) {
    Request request{{(job.processors + pieces - 1) / pieces * one_core}, pieces};
    request.exclusive = exclusive;
    if (exclusive) return request;
    request.piece.memory = job.memory / pieces;
    if (job.gpus > 0) request.piece.named["gpu"] = static_cast<double>(job.gpus) / pieces;
    if (job.gpu_type < 0) return request;
    // Where no shape is known to have that kind, any will do.
    const std::string type = "gpu:" + trace.gpu_types[static_cast<std::size_t>(job.gpu_type)];
    if (std::ranges::any_of(kinds, [&](const Kind& kind) { return kind.size.amount(type) > 0; }))
      request.piece.named[type] = request.piece.named["gpu"];
    return request;
  };
  if (job.nodes > 0 && !exclusive) {
    Request as_it_ran = cut_into(job.nodes);
    as_it_ran.one_per_worker = job.nodes > 1;
    if (could_run(as_it_ran, simulated, kinds)) return as_it_ran;
  }
  Request spread = cut_into(job.processors);
  return could_run(spread, simulated, kinds) ? std::optional(std::move(spread)) : std::nullopt;
}

}  // namespace ebb::sim
