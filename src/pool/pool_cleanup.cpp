// How a pool deletes its cluster once that has been abandoned.
#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"
#include "ebb/pool/pool.hpp"

namespace ebb::pool {
namespace {

constexpr Duration longest_warning = 10min;
constexpr Duration save_every = 5s;

}  // namespace

std::optional<plan::Countdown> Pool::countdown() const {
  return hold_ == plan::Hold::paused || retiring_ ? std::nullopt : fleet_.usage().countdown(*policy_);
}

void Pool::save_timers() {
  if (!policy_->cleanup && !policy_->probe->give_up_after && !saved_timers_.cleaned_up) return;
  saved_timers_ = fleet_.usage().timers();
  site_.store->save_timers(policy_->name, saved_timers_);
  timers_saved_at_ = io::now();
}

Task<> Pool::consider_cleanup() {
  const UsageTimers& timers = fleet_.usage().timers();
  const bool revived =
      (saved_timers_.cleaned_up && !timers.cleaned_up) || timers.silent_for < saved_timers_.silent_for;
  if (revived || io::now() > timers_saved_at_ + save_every) save_timers();
  auto due = countdown();
  const bool near = due && due->left <= std::min(longest_warning, due->limit / 4);
  if (!std::exchange(warned_, near) && near) {
    const std::string message =
        fmt::format("the cluster will be deleted in {} unless it is used, having been {}",
                    format_duration(due->left), due->cause);
    io::log(policy_->name, {Level::warning, "cleanup_warning", message});
    if (!site_.dry_run) steward_->warn_of_removal(message);
  }
  if (!due || due->left > 0s || cleanup_retry_.holds(io::now())) co_return;

  try {
    co_await steward_->prepare_removal();
  } catch (const std::exception& error) {
    cleanup_failed(error);
    co_return;
  }
  const bool is_fresh = co_await poll(true);
  due = countdown();
  if (!is_fresh || !due || due->left > 0s || closed_) co_return;
  io::log(policy_->name, {Level::info, "cleanup",
                          fmt::format("deleting the cluster: it has been {}{}", due->cause,
                                      site_.dry_run ? " (dry run)" : "")});
  fleet_.usage().set_cleaned_up(true);
  save_timers();
  publish();
  wake();
  if (!site_.dry_run) io::spawn(clean_up(shared_from_this(), due->cause));
}

Task<> Pool::clean_up(Self /*self*/, std::string cause) {
  try {
    co_await steward_->remove(policy_, std::move(cause));
    cleanup_fault_.clear("the cluster is deleted");
  } catch (const std::exception& error) {
    fleet_.usage().set_cleaned_up(false);
    cleanup_failed(error);
  }
}

void Pool::cleanup_failed(const std::exception& error) {
  cleanup_fault_.raise(fmt::format("cannot delete the cluster: {}; will keep trying", error.what()));
  cleanup_retry_.fail(io::now(), 5s, 10min);
}

}  // namespace ebb::pool
