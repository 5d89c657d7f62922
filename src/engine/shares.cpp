#include "engine/shares.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

namespace ebb::engine {
namespace {

Amount one_worker_at(double price) { return {1, std::llround(std::min(price, 1e6) * price_of_one)}; }

// Adds the workers that waiting work lacks for want of room.
void add_lacking(const Pass& pass, Amount& usable) {
  using enum plan::Obstacle;
  const plan::Situation& situation = pass.situation;
  const Observation& observation = situation.observation;
  const auto add = [&](const Kind& kind, std::int64_t workers) {
    if (const policy::Shape* shape = situation.policy.find_shape(kind.shape))
      usable.add(one_worker_at(situation.shapes[situation.index_of(shape)].price),
                 std::max<std::int64_t>(0, std::min(workers, situation.limits.max - usable.workers)));
  };
  for (const auto& start : pass.plan.starts) usable.add(one_worker_at(situation.shapes[start.shape].price));
  for (const auto& [demand, status] : std::views::zip(observation.demand, pass.plan.demand)) {
    if (status.obstacle != shared_max && status.obstacle != budget && status.obstacle != pool_max) continue;
    const Need& need = observation.needs[demand.part.need];
    const auto kind = std::ranges::find_if(observation.kinds,
                                           [&](const Kind& each) { return need.pieces_in(each.size) > 0; });
    if (kind != observation.kinds.end()) add(*kind, 1 + (status.unmet - 1) / need.pieces_in(kind->size));
  }
  if (situation.hold == plan::Hold::none && !observation.kinds.empty())
    add(observation.kinds.front(),
        std::max(situation.limits.min, observation.floor.workers) - usable.workers);
}

}  // namespace

void note_use(const Pass& pass, Share& share) {
  const plan::Situation& situation = pass.situation;
  share.leaving = share.idle = share.usable = {};
  if (situation.quotas.empty()) return;
  const bool can_shed = !situation.blind && situation.hold != plan::Hold::paused;
  for (const auto& shape : situation.shapes) share.usable.add(one_worker_at(shape.price), shape.resting);
  for (const auto& [worker, verdict] : std::views::zip(pass.workers, pass.plan.verdicts)) {
    if (worker->is<Gone>()) continue;
    const Amount amount = one_worker_at(verdict.worker->price);
    const bool is_free =
        can_shed && worker->provider->sight == Sight::known && worker->gate() != Gate::fenced;
    if (!worker->in_service() || (is_free && verdict.is_leaving()))
      share.leaving.add(amount);
    else if (is_free && !worker->has_work())
      share.idle.add(amount);
    if (!is_free || worker->has_work() || verdict.claimed) share.usable.add(amount);
  }
  if (can_shed && !situation.policy.probe->picks_nodes) add_lacking(pass, share.usable);
}

PayerShares shares_of_jobs(const Fleet& fleet) {
  PayerShares shares;
  for (const auto& [node, run] : fleet.observation.runs) {
    const Worker* worker = fleet.roster.find(node);
    if (run.ended || worker == nullptr) continue;
    const Price price =
        fleet.shared.prices.at(fleet.policy->name, worker->price_name(), fleet.shared.now.wall).value_or(0);
    for (const auto& payer : Submitter{run.user, run.account}.payers())
      shares[payer].all.per_hour += static_cast<Price>(Money{price} * run.share / whole_share);
  }
  return shares;
}

plan::Quotas budgets_of_submitters(const Fleet& fleet, const policy::Pool& entry, Moment now) {
  if (!fleet.shared.quotas.counts_payers()) return {};
  std::set<Payer> payers;
  for (const auto& request : fleet.observation.nodes.requests)
    payers.insert_range(request.submitter.payers());
  for (const auto& [node, run] : fleet.observation.runs)
    payers.insert_range(Submitter{run.user, run.account}.payers());
  plan::Quotas budgets;
  for (const auto& payer : payers) budgets.append_range(fleet.shared.quotas.of(entry, payer, now));
  return budgets;
}

}  // namespace ebb::engine
