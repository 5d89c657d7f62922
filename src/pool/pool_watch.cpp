// How a pool watches its scheduler and its scalers.
#include "ebb/model/failure.hpp"
#include "ebb/pool/meters.hpp"
#include "ebb/pool/pool.hpp"

namespace ebb::pool {
namespace {

constexpr Duration first_retry = 100ms;
constexpr Duration longest_read_retry = 2s;

}  // namespace

void Pool::want_read() {
  stale_ = true;
  read_signal_.notify();
}

Task<> Pool::read_loop(Self /*self*/) {
  Instant polled_at = long_ago;
  while (!closed_) {
    const Instant read_due = stale_ ? long_ago : std::min(routine_read_at_, fleet_.observation().stale_at);
    const Instant paced =
        std::max(std::min(read_due, polled_at + policy_->probe->interval), probe_->pacer().free_at());
    if (co_await read_signal_.wait_until(std::max(std::min(read_at_, paced), read_retry_.until))) continue;
    polled_at = io::now();
    co_await poll(std::min(read_at_, read_due) <= polled_at);
    if (!closed_) co_await consider_cleanup();
  }
}

Task<bool> Pool::poll(bool must_read) {
  const auto probe = probe_;
  const Instant began = io::now();
  try {
    if (!must_read && !co_await probe->changed()) {
      answered_at_ = io::now();
      fleet_.usage().confirmed(began, answered_at_);
      co_return true;
    }
    const Duration spent = probe->pacer().spent();
    co_await read(probe);
    // Routine reads take at most a third of the allowance, so that news is not kept waiting.
    routine_read_at_ = io::now() + std::max(probe->read_every(),
                                            (probe->pacer().spent() - spent) * 3 * Pacer::time_per_load);
    read_retry_ = {};
  } catch (const std::exception& error) {
    if (probe != probe_) co_return false;
    site_.meters->note_failure(policy_->name, "probe");
    fleet_.observe_failed(io::now(), dynamic_cast<const Silence*>(&error) != nullptr);
    if (!closed_)
      probe_fault_.raise(
          fmt::format("cannot read the scheduler, so nothing is started or stopped: {}", error.what()));
    read_retry_.fail(io::now(), first_retry, longest_read_retry);
    stale_ = true;
  }
  wake();
  co_return probe == probe_;
}

Task<> Pool::read(std::shared_ptr<Probe> probe) {
  Question question;
  for (const auto& [name, worker] : fleet_.workers()) {
    question.workers.push_back(name);
    if (worker.omitted_at != never && !worker.ended) question.suspects.push_back(name);
  }
  if (auto finances = site_.accounts->finances(*policy_); finances.known)
    question.prices = std::move(finances.prices);
  const Instant began = io::now();
  stale_ = false;
  Observation observation = co_await probe->observe(std::move(question));
  if (probe != probe_) co_return;  // the answer to an older policy's question
  read_at_ = never;                // the next plan asks again if it must
  observation.began = began;
  observation.ended = answered_at_ = io::now();
  probe_fault_.clear("the scheduler answers again");
  fleet_.observe(std::move(observation));
  if (!policy_->probe->picks_nodes) co_return;
  publish();  // a node that has just been adopted must be in the ledger before its jobs
  run_log_.update(fleet_, cost::to_millis(io::moment().wall));
}

Task<> Pool::list_loop(Self /*self*/, std::shared_ptr<Supply> supply) {
  const Duration every = policy_->scalers[supply->index]->list_every.value_or(Duration::zero());
  plan::Backoff retry;
  Instant listed_at = long_ago;
  while (!closed_ && !supply->retired) {
    const Instant due =
        supply->changed ? long_ago : std::min(listed_at + every, fleet_.sight(supply->index).wanted_at);
    if (co_await supply->signal.wait_until(std::max(due, retry.until))) continue;

    const Instant began = io::now();
    supply->changed = false;
    try {
      std::vector<Listed> listing = co_await supply->scaler->list();
      if (supply->retired) break;
      const Names omitted = fleet_.omitted_from(supply->index, listing, began);
      for (const auto& name : omitted) {
        const bool has_ended = co_await supply->scaler->has_ended(name);
        if (has_ended)
          listing.push_back(
              {.name = name, .ended = true, .vanished = true, .problem = "it no longer exists"});
      }
      if (supply->retired) break;
      fleet_.listed(supply->index, listing, began, io::now());
      supply->fault.clear("the workers can be listed again");
      // However often it is asked for, listing takes at most half of the time.
      retry = plan::Backoff{.until = io::now() + std::min<Duration>(io::now() - began, 1s)};
    } catch (const std::exception& error) {
      if (supply->retired) break;
      site_.meters->note_failure(policy_->name, "list");
      fleet_.list_failed(supply->index);
      supply->fault.raise(
          fmt::format("cannot list the workers, so none is started or stopped: {}", error.what()));
      retry.fail(io::now(), std::min<Duration>(1s, every), every);
      supply->changed = true;
    }
    listed_at = io::now();
    wake();
  }
}

}  // namespace ebb::pool
