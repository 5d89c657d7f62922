#include "stages.hpp"

namespace ebb::plan {
namespace {

// How far `explain` looks for the end of a kept worker.
constexpr Duration horizon = 24h;

// Notes when each of the kept workers goes if no work comes.
void note_ends(const forecast::Forecast& forecast, forecast::Outlook outlook, std::span<Verdict*> kept,
               double wait_weight, Instant now) {
  while (!kept.empty() && outlook.from < now + horizon) {
    outlook = forecast.after(std::move(outlook));
    const int staying = forecast.reserve(outlook, static_cast<int>(kept.size()), 0, wait_weight).workers;
    for (; std::ssize(kept) > staying; kept = kept.first(kept.size() - 1)) {
      if (kept.back()->kept == Cause::none) kept.back()->kept_until = outlook.from;
    }
  }
}

int room_for_spares(const Situation& situation, const Draft& draft, std::size_t shape) {
  const policy::Shape& rules = situation.policy.shapes[shape];
  // A shape that work must first wait for is not one to start ahead of it.
  if (rules.scale_up.grace > 0s || !cheapest_offer(draft.problem, draft.packing, &rules)) return 0;
  const Room& left = draft.packing.room;
  const int room = std::min(left.workers, left.by_shape[shape]);
  const double price = situation.shapes[shape].price;
  return price > 0 ? static_cast<int>(std::min<double>(room, left.spend / price + 1e-9)) : room;
}

void follow_forecast(const Situation& situation, std::size_t shape, Draft& draft) {
  const policy::Shape& rules = situation.policy.shapes[shape];
  const double wait_weight = rules.scale_down.wait_weight.value_or(0);
  const forecast::Forecast& forecast = *situation.shapes[shape].forecast;
  std::vector<Verdict*> idle = unclaimed(draft.plan);
  std::erase_if(
      idle, [&](const Verdict* verdict) { return verdict->worker->shape != &rules || verdict->has_no_use; });
  int load = situation.shapes[shape].resting;
  int free = static_cast<int>(idle.size());
  for (const auto& verdict : draft.plan.verdicts) {
    if (verdict.worker->shape == &rules && (verdict.claimed || verdict.worker->busy)) ++load;
  }
  for (const auto& bin : draft.new_bins()) {
    if (draft.problem.offers[bin.offer].shape == shape) ++(bin.used ? load : free);
  }

  const bool unseen =
      situation.observation.unseen_work && situation.observation.ended > forecast.outlook().from;
  draft.plan.forecasts.resize(shape + 1);
  ForecastUse& use =
      draft.plan.forecasts[shape].emplace(ForecastUse{forecast.revise(load, unseen, situation.now), {}});
  const forecast::Outlook& outlook = use.revised ? *use.revised : forecast.outlook();
  draft.plan.timers.await(outlook.until);
  use.reserve = forecast.reserve(outlook, free, room_for_spares(situation, draft, shape), wait_weight);

  if (use.reserve.workers < std::ssize(idle) || situation.explains) sort_best_first(idle);
  idle.resize(std::min(idle.size(), static_cast<std::size_t>(use.reserve.workers)));
  if (situation.explains) note_ends(forecast, outlook, idle, wait_weight, situation.now.instant);
  for (Verdict* verdict : idle) {
    if (verdict->kept == Cause::none) verdict->kept = Cause::kept_for_forecast;
  }
  for (; free < use.reserve.workers && open_cheapest(draft.problem, draft.packing, &rules); ++free)
    draft.packing.bins.back().purpose = Cause::for_forecast;
}

}  // namespace

Draft follow_forecasts(const Situation& situation, Draft draft) {
  for (std::size_t shape = 0; shape < situation.shapes.size(); ++shape) {
    if (situation.shapes[shape].forecast != nullptr) follow_forecast(situation, shape, draft);
  }
  return draft;
}

}  // namespace ebb::plan
