// How a plan follows the forecasts of the shapes with `grace: auto`.
#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/units.hpp"
#include "ebb/plan/market.hpp"

namespace ebb::plan {
namespace {

// How far `explain` looks for the end of a kept worker.
constexpr Duration horizon = 24h;

std::string interval_of(double rate) { return format_duration(from_seconds(std::min(1 / rate, 1e8))); }

std::string case_for(const Reserve& reserve, const Forecast& forecast, double wait_weight) {
  return fmt::format(
      "work for up to {} is expected every {} over the next {}, and a boot takes {}; at wait_weight {}, "
      "being ready "
      "for it "
      "is worth {:.1f} idle workers",
      counted(reserve.workers, "worker"), interval_of(reserve.rate), format_duration(reserve.horizon),
      format_duration(forecast.boot()), wait_weight, reserve.worth);
}

// When each of the kept workers goes if no work comes.
void foretell(const Pass& pass, const Forecast& forecast, Outlook outlook, std::span<Seat*> kept,
              double wait_weight) {
  while (!kept.empty() && outlook.from < pass.now + horizon) {
    outlook = forecast.after(std::move(outlook));
    const int staying = forecast.reserve(outlook, static_cast<int>(kept.size()), 0, wait_weight).workers;
    for (; std::ssize(kept) > staying; kept = kept.first(kept.size() - 1)) {
      if (kept.back()->kept.empty()) kept.back()->verdict.until = outlook.from;
    }
  }
}

struct Tally {
  int load = 0;
  int unused_starts = 0;
};

Tally tally(const Pass& pass, std::size_t shape, const Market& market, const Packing& packing) {
  Tally tally{pass.resting(shape)};
  for (const auto& seat : pass.seats) {
    if (seat.worker->rules == &pass.policy.shapes[shape] && (seat.claimed || seat.worker->busy()))
      ++tally.load;
  }
  for (const auto& bin : std::span(packing.bins).subspan(market.problem.bins.size())) {
    if (market.problem.offers[bin.offer].shape == shape) ++(bin.used ? tally.load : tally.unused_starts);
  }
  return tally;
}

int room_for_spares(const Pass& pass, std::size_t shape, const Market& market, const Packing& packing) {
  const policy::Shape& rules = pass.policy.shapes[shape];
  // A shape that work must first wait for is not one to start ahead of it.
  if (rules.scale_up.grace > 0s || !cheapest_offer(market.problem, packing, &rules)) return 0;
  const int room = std::min(packing.room.workers, packing.room.by_shape[shape]);
  const double price = pass.price_of(rules);
  return price > 0 ? static_cast<int>(std::min<double>(room, packing.room.spend / price + 1e-9)) : room;
}

}  // namespace

int follow_forecast(Pass& pass, std::size_t shape, const Market& market, const Packing& packing,
                    std::vector<Seat*> idle) {
  const policy::Shape& rules = pass.policy.shapes[shape];
  const double wait_weight = rules.scale_down.wait_weight.value_or(0);
  const Forecast& forecast = pass.fleet.forecast(rules.name);
  const auto [load, unused_starts] = tally(pass, shape, market, packing);
  const bool unseen = pass.observation.unseen_work && pass.observation.ended > forecast.outlook().from;
  Foresight& foresight = pass.plan.foresights[shape];
  foresight.has_sight = true;
  foresight.revised = forecast.revise(load, unseen, pass.moment());
  const Outlook& outlook = foresight.revised ? *foresight.revised : forecast.outlook();
  pass.reached(outlook.until);

  std::erase_if(idle, [&](const Seat* seat) { return seat->worker->rules != &rules; });
  const int free = static_cast<int>(idle.size()) + unused_starts;
  const Reserve reserve =
      forecast.reserve(outlook, free, room_for_spares(pass, shape, market, packing), wait_weight);
  if (reserve.workers < std::ssize(idle) || pass.conditions.explains) sort_best_first(pass, idle);
  if (reserve.workers < std::ssize(idle)) {
    foresight.why_not_kept = reserve.forgone > 0
                                 ? fmt::format("idle, and work that needs it is expected only every {}",
                                               interval_of(reserve.forgone))
                                 : "idle, and no work is expected that it would be enough for";
    idle.resize(static_cast<std::size_t>(reserve.workers));
  }
  if (pass.conditions.explains && !idle.empty()) {
    foresight.why_kept = "kept, because " + case_for(reserve, forecast, wait_weight);
    foretell(pass, forecast, outlook, idle, wait_weight);
  }
  for (Seat* seat : idle) {
    if (seat->kept.empty())
      seat->kept = pass.conditions.explains ? std::string_view(foresight.why_kept) : "kept";
  }
  if (reserve.workers <= free) return 0;
  foresight.why_started = "ahead of need: " + case_for(reserve, forecast, wait_weight);
  return reserve.workers - free;
}

}  // namespace ebb::plan
