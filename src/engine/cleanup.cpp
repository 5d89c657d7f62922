#include "cleanup.hpp"

#include <fmt/core.h>

#include "ebb/model/units.hpp"

namespace ebb::engine {
namespace {

constexpr Duration save_every = 5s;

}  // namespace

void Cleanup::save(const Fleet& fleet) {
  if (!fleet.policy->cleanup && !fleet.policy->probe->give_up_after && saved_.removal == Removal::none)
    return;
  saved_ = fleet.usage.timers();
  saved_at_ = fleet.out.now();
  fleet.out.note(effect::SaveTimers{saved_});
}

void Cleanup::call(const Fleet& fleet, Verb verb, std::string cause) {
  const CallId id = fleet.out.next_id();
  stage_ = Calling{id};
  fleet.out.send(effect::Call{.id = id, .verb = verb, .text = std::move(cause)});
}

bool Cleanup::follow_poll(Fleet& fleet, const std::optional<Countdown>& countdown, Instant read_began) {
  const Outbox& out = fleet.out;
  const UsageTimers& timers = fleet.usage.timers();
  if (timers.removal != saved_.removal || timers.silent_for < saved_.silent_for ||
      out.now() > saved_at_ + save_every)
    save(fleet);
  const bool is_near = countdown && countdown->is_near();
  if (!std::exchange(has_warned_, is_near) && is_near) {
    const std::string message =
        fmt::format("the cluster will be deleted in {} unless it is used, having been {}",
                    format_duration(countdown->left), countdown->cause);
    out.log(Level::warning, "cleanup_warning", message);
    if (out.mode() == Mode::act) out.send(effect::WarnOwner{effect::WarnOwner::Topic::cleanup, message});
  }

  const bool is_due = countdown && countdown->left <= 0s;
  if (std::holds_alternative<Watching>(stage_) && is_due && !retry_.holds(out.now()))
    call(fleet, Verb::prepare_removal, "");
  const auto* confirming = std::get_if<Confirming>(&stage_);
  if (confirming == nullptr || read_began < confirming->since) return false;
  stage_ = Watching{};
  if (!is_due) return false;
  const bool acts = out.mode() == Mode::act;
  out.log(Level::info, "cleanup",
          fmt::format("deleting the cluster: it has been {}{}", countdown->cause, acts ? "" : " (dry run)"));
  fleet.usage.set_removal(Removal::begun);
  save(fleet);
  if (acts) call(fleet, Verb::remove, countdown->cause);
  return true;
}

void Cleanup::follow_answer(Fleet& fleet, const event::Answered& answer) {
  const auto* calling = std::get_if<Calling>(&stage_);
  if (calling == nullptr || calling->id != answer.id) return;
  stage_ = Watching{};
  if (answer.problem) {
    fleet.out.raise(fault_, fmt::format("cannot delete the cluster: {}; will keep trying", *answer.problem));
    retry_.fail(fleet.out.now(), 5s, 10min);
  } else if (answer.verb == Verb::prepare_removal) {
    stage_ = Confirming{fleet.out.now()};
    return;
  } else {
    fleet.out.clear(fault_, "the cluster is deleted");
  }
  // Unless it has been used again meanwhile.
  if (fleet.usage.is_removed()) fleet.usage.set_removal(answer.problem ? Removal::none : Removal::done);
  save(fleet);
}

}  // namespace ebb::engine
