#include "entry.hpp"

#include <fmt/core.h>

namespace ebb::engine {

Entry::Entry(Shared& shared, PoolPolicy policy, const Memory& memory)
    : shared_(shared),
      out_(shared, policy->name),
      policy_(std::move(policy)),
      hold_(memory.hold),
      lease_(out_, shared) {
  if (!policy_->discovers) open(policy_, memory);
}

Pool& Entry::open(PoolPolicy policy, const Memory& memory) {
  const std::string name = policy->name;
  return pools_.try_emplace(name, shared_, policy_, lease_, std::move(policy), memory).first->second;
}

void Entry::set_policy(PoolPolicy policy) {
  const bool is_removed = !policy || policy->removed;
  if (is_removed && !is_removed_)
    out_.log(Level::info, "removed", "no longer in the policy; its workers stop as their work ends");
  is_removed_ = is_removed;
  if (policy) policy_ = std::move(policy);
  if (policy_->discovers) {
    auto wanted = std::make_shared<policy::Pool>(*policy_);
    wanted->removed = is_removed_;
    out_.send(effect::Connect{std::move(wanted)});
  } else {
    pools_.at(policy_->name).set_policy(policy_);
    pools_.at(policy_->name).set_retiring(is_removed_);
  }
  wake(policy_->name, out_.now());
}

void Entry::handle(Event& event) {
  const bool is_own = event.pool == policy_->name;
  const auto found = pools_.find(event.pool);
  Pool* pool = found == pools_.end() ? nullptr : &found->second;
  std::visit(Overloaded{
                 [&](event::Tick&) { wakes_.erase(event.pool); },
                 [&](event::LeaseRead& read) { lease_.follow_read(read); },
                 [&](event::LeaseWritten& write) { lease_.follow_write(write.succeeded); },
                 [&](event::NeighbourLeft&) { lease_.read_soon(); },
                 [&](event::Surveyed& survey) { survey_ = std::move(survey); },
                 [&](event::Exit& exit) {
                   for (auto& [name, each] : pools_) each.on(exit);
                 },
                 [&](event::SetHold& order) {
                   if (is_own) hold_ = order.hold;
                   if (is_own && policy_->discovers) out_.note(effect::SaveHold{hold_});
                   for (auto& [name, each] : pools_) {
                     if (is_own || &each == pool) each.set_hold(order.hold);
                   }
                   plan_all();
                 },
                 [&](event::Found& cluster) {
                   const bool is_new = pool == nullptr && !cluster.memory;
                   if (pool == nullptr) pool = &open(cluster.policy, cluster.memory.value_or(Memory()));
                   if (is_new) pool->fleet().out.log(Level::info, "discovered", "found a cluster");
                   if (is_new) pool->set_hold(hold_);
                   pool->on(cluster);
                 },
                 [&](auto& other) {
                   if constexpr (requires { pool->on(other); }) {
                     if (pool != nullptr) pool->on(other);
                   }
                 },
             },
             event.what);
  if (!std::holds_alternative<event::Exit>(event.what)) advance(event.pool);
}

void Entry::advance(const std::string& name) {
  Instant next = never;
  follow_lease();
  const auto pool = pools_.find(name);
  if (pool != pools_.end()) next = pool->second.advance();
  if (name == policy_->name) next = std::min(next, lease_.advance());
  if (name == policy_->name || (pool != pools_.end() && !pool->second.has_retired())) {
    wake(name, next);
  } else if (pool != pools_.end()) {
    const Outbox out(shared_, name);
    out.log(Level::info, "forgotten", "the cluster is gone, or no longer matches");
    out.send(effect::Disconnect{});
    out.note(effect::Erase{});
    shared_.quotas.forget(name, out.now());
    pools_.erase(pool);
    wakes_.erase(name);
  }
  // A pool's read may have called for one of the lease.
  if (name != policy_->name && lease_.is_due()) wake(policy_->name, out_.now());
}

void Entry::follow_lease() {
  const Standing standing = lease_.standing(out_.now());
  if (standing == Standing::undecided && lease_.is_out_of_reach())
    out_.raise(lease_fault_,
               "cannot reach the lease, which another daemon may take, so nothing is started or stopped; "
               "`ebb retry` goes on without it");
  else if (standing != Standing::undecided)
    out_.clear(lease_fault_, "the lease is settled again");
  if (std::exchange(has_live_rival_, lease_.has_live_rival()) != lease_.has_live_rival()) plan_all();
  if (std::exchange(standing_, standing) == standing) return;
  if (standing == Standing::standby)
    out_.log(Level::warning, "standby",
             fmt::format("standing by: the daemon on {} holds the pool", lease_.rival()));
  if (standing == Standing::acting && has_stood_by_)
    out_.log(Level::info, "takeover", "taking over the pool, as its holder has gone");
  if (standing != Standing::undecided) has_stood_by_ = standing == Standing::standby;
  plan_all();
}

void Entry::wake(const std::string& name, Instant at) {
  if (std::exchange(wakes_.try_emplace(name, never).first->second, at) != at)
    out_.send_for(name, effect::Wake{at});
}

void Entry::plan_all() {
  for (auto& [name, pool] : pools_) {
    pool.note_share();  // before any of them plans, as prices may have changed
    pool.plan_now();
    wake(name, out_.now());
  }
}

void Entry::close() {
  Names names = pool_names();
  if (policy_->discovers) names.push_back(policy_->name);
  for (const auto& name : names) {
    out_.send_for(name, effect::Disconnect{});
    shared_.quotas.forget(name, out_.now());
  }
}

const Pool* Entry::find(std::string_view pool) const {
  const auto found = pools_.find(pool);
  return found == pools_.end() ? nullptr : &found->second;
}

Names Entry::pool_names() const {
  Names names;
  for (const auto& [name, pool] : pools_) names.push_back(name);
  return names;
}

bool Entry::has_retired() const {
  if (!is_removed_) return false;
  return policy_->discovers ? pools_.empty() && survey_.holds_nothing
                            : pools_.at(policy_->name).has_retired();
}

Report Entry::report(std::string_view name, Detail detail, Moment now) const {
  Report report;
  if (const Pool* pool = find(name)) {
    report = pool->report(detail, now);
  } else {
    report.name = policy_->name;
    report.hold = hold_;
    report.healthy = survey_.is_healthy && !lease_fault_;
    report.max = policy::limits_at(*policy_, now.wall).max;
    report.clusters = pools_.size();
    report.problems = survey_.problems;
  }
  report.held_by = lease_.rival();
  if (!report.held_by.empty()) report.healthy = true;
  if (name != policy_->name) return report;
  report.removed = is_removed_;
  if (lease_fault_) report.problems.push_back(lease_fault_.message());
  if (!report.held_by.empty())
    report.notices.push_back(fmt::format("standing by: the daemon on {} holds the pool", report.held_by));
  return report;
}

}  // namespace ebb::engine
