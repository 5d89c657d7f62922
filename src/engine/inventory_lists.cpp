// What a scaler's list changes in the fleet.
#include <unordered_set>

#include <fmt/core.h>

#include "fleet.hpp"

namespace ebb::engine {
namespace {

using Existence = Presence::Level;

constexpr Duration second_list_after = 2s;
constexpr Duration longest_list_lag = 1min;
constexpr int failed_stops_that_blame_the_settings = 3;

bool is_being_stopped(const Worker& worker) {
  return worker.is<Gone>() || (worker.is<Stopping>() && worker.calls.awaited != 0);
}

bool is_expected(const Worker& worker, const Provider& provider) {
  return worker.provider == &provider && (worker.presence.was_listed || worker.start.awaited == 0) &&
         !worker.presence.has_ended() && !is_being_stopped(worker) &&
         provider.lists.began >= worker.requested_at;
}

// Those that the scheduler has given up too are not counted, so that a true loss of many is believed in the
// end.
std::optional<std::string> find_partiality(const Fleet& fleet, const Provider& provider,
                                           const std::vector<Listed>& listing) {
  std::unordered_set<std::string_view> names;
  for (const auto& entry : listing) names.insert(entry.name);
  int expected = 0;
  int dropped = 0;
  for (const auto& [name, worker] : fleet.roster.all()) {
    if (!is_expected(worker, provider) || !worker.presence.was_listed || worker.is<Stopping>() ||
        !worker.joined() || worker.presence.level != Existence::present)
      continue;
    ++expected;
    dropped += names.contains(name) ? 0 : 1;
  }
  if (fleet.blind() || dropped <= 1 || 2 * dropped <= expected) return std::nullopt;
  return fmt::format("the list leaves out {} of the {} workers that the scheduler has", dropped, expected);
}

bool may_lag_behind_stop(const Fleet& fleet, const Provider& provider, const std::string& name) {
  const auto departed = fleet.departed.find(name);
  return departed != fleet.departed.end() && provider.lists.began < departed->second.at + longest_list_lag;
}

// Whether the entry says that the worker has ended, and may mean something else.
bool is_doubtful_end(const Fleet& fleet, const Worker& worker, const Listed& entry) {
  if (!entry.ended) return false;
  // It has outlived such a word before, or its own stop has ended it since the list was asked for.
  if (entry.vanished ? is_being_stopped(worker) : worker.origin == Origin::returned) return true;
  // A node's name is used again, and a list that lags tells of the machine that had it before.
  return !fleet.naming.is_used_once(worker.name) && !entry.is_present_machine &&
         (!worker.presence.was_listed || may_lag_behind_stop(fleet, *worker.provider, worker.name));
}

// Two scalers may share a list, so the one that would have started a worker has had the time to claim it
// first.
bool may_claim(const Fleet& fleet, Provider& provider, const policy::Shape* shape, const std::string& name) {
  const Provider* usual = shape != nullptr ? fleet.provider_of(*shape) : &provider;
  if (usual == &provider) return true;
  if (usual == nullptr || usual->sight != Sight::known || !usual->settings->list_every) return false;
  const Instant since = provider.unclaimed.try_emplace(name, fleet.out.now()).first->second;
  return usual->lists.awaited == 0 && usual->lists.began > since + longest_list_lag;
}

Worker* adopt_listed(Fleet& fleet, Provider& provider, const Listed& entry) {
  if (may_lag_behind_stop(fleet, provider, entry.name) ||
      (entry.ended && provider.settings->lists_past_workers))
    return nullptr;
  const Member* member = fleet.find_member(entry.name);
  const bool is_ours = fleet.naming.owns(entry.name);
  std::string_view shape = is_ours ? fleet.naming.shape_in(entry.name) : fleet.shape_of_node(member);
  if (!is_ours && (shape.empty() || member->gate == Gate::fenced)) return nullptr;
  for (const auto& known : fleet.policy->shapes) {
    if (is_ours && Naming::slug(known.name) == shape) shape = known.name;
  }
  const auto departed = fleet.departed.find(entry.name);
  const bool has_stopped_it =
      departed != fleet.departed.end() && departed->second.scaler->identity == provider.settings->identity;
  if (!has_stopped_it && !may_claim(fleet, provider, fleet.policy->find_shape(shape), entry.name))
    return nullptr;
  const State state = entry.stopping ? State(Stopping{{plan::Cause::was_leaving}}) : Starting{};
  const bool is_node_left_on = has_stopped_it && !is_ours && member->power == Power::off;
  Worker& worker = fleet.adopt(entry.name, shape, provider, state, is_ours, entry.version);
  if (is_node_left_on) fleet.stop_again(worker);
  return &worker;
}

// Settings that have left the policy may fail for good, as when a password has been changed.
bool has_failing_settings(const Fleet& fleet, const Worker& worker) {
  const bool cannot_stop =
      worker.is<Stopping>() && worker.calls.retry.failures >= failed_stops_that_blame_the_settings;
  return !fleet.is_present(worker.provider) && (worker.provider->sight == Sight::failed || cannot_stop);
}

// A node that was adopted from its scheduler got the settings that its shape had then.
bool has_wrong_settings(const Worker& worker) {
  const Provider& own = *worker.provider;
  return worker.origin >= Origin::restored && !worker.presence.was_listed && worker.joined() &&
         own.sight == Sight::known && own.lists.began > worker.requested_at + longest_list_lag &&
         own.lists.awaited == 0;
}

void change_settings_if_needed(Fleet& fleet, Worker& worker, Provider& lister, const Listed& entry) {
  const bool is_usual = fleet.provider_of(*worker.rules) == &lister;
  if (entry.ended || entry.provisional || !fleet.is_present(&lister)) return;
  if (!has_wrong_settings(worker) && (!is_usual || !has_failing_settings(fleet, worker))) return;
  Fleet::set_provider(worker, lister);
  fleet.save(worker);
  fleet.tell(
      Level::info, "adopt", worker,
      fmt::format("{} takes the present scaler settings, which list it, as its own do not", worker.name));
}

void note_listed(Fleet& fleet, Worker& worker, const Listed& entry) {
  Presence& presence = worker.presence;
  if (presence.has_ended() || entry.provisional) return;
  const bool is_first = !presence.was_listed;
  presence = {.was_listed = true, .unseen_since = entry.ended ? presence.unseen_since : never};
  if (!entry.vanished) worker.space = entry.space;
  const bool changes_phase =
      worker.has_never_joined() && !entry.ended && entry.queued != (worker.phase == Phase::queued);
  if (changes_phase) {
    worker.phase = entry.queued ? Phase::queued : Phase::boot;
    worker.requested_at = fleet.out.now();  // its boot_timeout and its age count from here
  }
  if (is_first || changes_phase) fleet.save(worker);
  if (entry.tariff) fleet.set_tariff(worker, *entry.tariff);
  if (!entry.must_leave.empty())
    fleet.dismiss(worker, {.cause = plan::Cause::told, .detail = entry.must_leave});
  worker.leave_by = entry.leave_by;
  worker.remark = entry.remark;
  worker.start.is_stalled = !entry.problem.empty();
  if (entry.ended) {
    presence.since = fleet.out.now();
    lose(fleet, worker, entry.vanished ? Existence::vanished : Existence::ended, entry.problem, entry.failed);
  }
  if (!worker.in_service() || entry.problem.empty() ||
      std::exchange(worker.problem, entry.problem) == entry.problem)
    return;
  if (!entry.ended)
    fleet.tell(Level::warning, "problem", worker, fmt::format("{}: {}", worker.name, entry.problem));
}

// An exact list's omission needs no drain, once the scheduler has the worker no more.
void end_if_vanished(Fleet& fleet, Worker& worker) {
  if (worker.provider->settings->list_is_exact && !fleet.blind() && !worker.joined())
    lose(fleet, worker, Existence::vanished, "it no longer exists");
}

void note_omitted(Fleet& fleet, Worker& worker) {
  Presence& presence = worker.presence;
  const Instant now = fleet.out.now();
  const Instant began = worker.provider->lists.began;
  const Instant due = worker.requested_at + (presence.was_listed ? 0s : worker.rules->scale_up.boot_timeout);
  if (began < due || worker.is_past_draining() || worker.start.awaited != 0 ||
      presence.level >= Existence::omitted_twice)
    return;
  presence.since = std::min(presence.since, now);
  const bool is_exact = worker.provider->settings->list_is_exact;
  if (!is_exact && began < presence.since + second_list_after) {
    presence.level = Existence::omitted;
    worker.provider->lists.need(presence.since + second_list_after);
    return;
  }
  presence.level = Existence::omitted_twice;
  // A live worker must have had the time to make itself heard.
  presence.decided_at = is_exact ? now : std::max(now, presence.since + fleet.observation.heartbeat);
  end_if_vanished(fleet, worker);
}

}  // namespace

Names expected_from(const Fleet& fleet, const Provider& provider) {
  Names names;
  for (const auto& [name, worker] : fleet.roster.all()) {
    if (is_expected(worker, provider)) names.push_back(name);
  }
  return names;
}

std::optional<std::string> follow_list(Fleet& fleet, Provider& provider, const std::vector<Listed>& listing) {
  if (auto problem = find_partiality(fleet, provider, listing)) return problem;
  // Whether a node is ours to adopt depends on what its scheduler says of it.
  if (!fleet.read_at && fleet.picks_nodes()) return std::nullopt;
  provider.sight = Sight::known;
  provider.rivals.clear();
  provider.needs_protection = std::ranges::any_of(listing, &Listed::is_unprotected);

  const std::uint64_t number = fleet.out.next_id();
  for (const auto& entry : listing) {
    Worker* worker = fleet.roster.edit(entry.name);
    if (worker == nullptr) worker = adopt_listed(fleet, provider, entry);
    if (worker == nullptr && fleet.naming.is_rival(entry.name)) provider.rivals.push_back(entry.name);
    if (worker == nullptr || worker->is<Gone>()) continue;
    if (worker->provider != &provider) change_settings_if_needed(fleet, *worker, provider, entry);
    if (worker->provider != &provider || is_doubtful_end(fleet, *worker, entry)) continue;
    worker->seen_in = number;
    if (worker->origin >= Origin::adopted || provider.lists.began >= worker->requested_at)
      note_listed(fleet, *worker, entry);
  }
  for (auto& [name, worker] : fleet.roster.edit_all()) {
    if (worker.provider == &provider && worker.seen_in != number) note_omitted(fleet, worker);
  }
  std::erase_if(provider.unclaimed, [&](const auto& entry) {
    return entry.second + 10 * longest_list_lag < provider.lists.began;
  });
  std::erase_if(fleet.departed, [&](const auto& entry) {
    return entry.second.at + 10 * longest_list_lag < provider.lists.began;
  });
  return std::nullopt;
}

void judge_omission(Fleet& fleet, Worker& worker) {
  Presence& presence = worker.presence;
  if (presence.level < Existence::omitted_twice || presence.has_ended()) return;
  end_if_vanished(fleet, worker);
  if (presence.has_ended()) return;
  const bool heard = worker.member != nullptr && worker.member->heard_at > presence.since;
  if (!heard && !worker.has_work()) {
    if (fleet.observation.began >= presence.decided_at)
      lose(fleet, worker, Existence::lost, "its scaler no longer lists it");
    return;
  }
  // With work on it, only the scheduler's own time-out can tell a vanished machine from a list's mistake.
  if (worker.problem.empty()) {
    worker.problem = fmt::format("its scaler does not list it, yet its scheduler {}",
                                 heard ? "hears from it" : "shows work on it");
    fleet.tell(Level::warning, "unlisted", worker,
               fmt::format("keeping {}: {}", worker.name, worker.problem));
  }
  presence.level = Existence::omitted_twice;
  if (heard) presence = {.was_listed = presence.was_listed};
}

}  // namespace ebb::engine
