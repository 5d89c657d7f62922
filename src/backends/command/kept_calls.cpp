#include "kept_calls.hpp"

#include <algorithm>

#include "ebb/model/hostlist.hpp"

namespace ebb::command {
namespace {

constexpr Duration patience = 2s;  // between SIGTERM and SIGKILL

}  // namespace

bool KeptCall::concerns(const Names& workers) const {
  return std::ranges::any_of(
      workers, [&](const std::string& name) { return std::ranges::binary_search(names, name); });
}

std::shared_ptr<KeptCalls> KeptCalls::of(const runtime::Context& context) {
  static std::map<io::Environment, std::weak_ptr<KeptCalls>> all;
  const io::Environment tags{{"EBB_OWNER", context.owner}, {"EBB_POOL", context.pool}};
  auto calls = all[tags].lock();
  if (!calls) all[tags] = calls = std::make_shared<KeptCalls>(tags);
  return calls;
}

Task<> KeptCalls::look_once() {
  std::vector<io::Kept> found;
  if (!has_looked_) found = co_await io::find_kept(tags_);
  has_looked_ = true;
  for (auto& kept : found) {
    const std::string verb = kept.tags["EBB_VERB"];
    if (verb != "start" && verb != "stop") continue;
    Names names = expand_hostlist(kept.tags["EBB_HOSTLIST"]);
    std::ranges::sort(names);
    const Instant deadline{Duration(to_integer(kept.tags["EBB_DEADLINE"]).value_or(0))};
    calls_.try_emplace(kept.id, KeptCall{kept, verb == "start", std::move(names), deadline});
  }
}

Task<KeptCall> KeptCalls::start(io::Command command, bool is_start, Names names, Duration limit) {
  std::ranges::sort(names);
  KeptCall call{{}, is_start, names, io::now() + limit};
  command.environment["EBB_VERB"] = is_start ? "start" : "stop";
  command.environment["EBB_DEADLINE"] = std::to_string(call.deadline.time_since_epoch().count());
  beginning_.insert(names.begin(), names.end());
  const std::shared_ptr<void> beginning(nullptr, [&](void*) {
    for (const auto& name : names) beginning_.erase(beginning_.find(name));
    has_begun_.notify_all();
  });
  call.kept = co_await io::start_kept(std::move(command), io::KeepOptions());
  calls_.insert_or_assign(call.kept.id, call);
  co_return call;
}

Task<std::vector<KeptCall>> KeptCalls::find(Names workers) {
  co_await look_once();
  const auto is_beginning = [&](const std::string& name) { return beginning_.contains(name); };
  while (std::ranges::any_of(workers, is_beginning)) co_await has_begun_.wait_until(never);
  std::vector<KeptCall> found;
  std::erase_if(calls_, [&](const auto& entry) {
    const KeptCall& call = entry.second;
    if (!workers.empty() && !call.concerns(workers)) return false;
    const bool is_held = io::is_held(call.kept);
    if (is_held) found.push_back(call);
    return !is_held;
  });
  co_return found;
}

void KeptCalls::release(const KeptCall& call) {
  io::release_kept(call.kept);
  calls_.erase(call.kept.id);
}

Task<> KeptCalls::end(KeptCall call) {
  co_await io::end_kept(call.kept, patience);
  calls_.erase(call.kept.id);
}

}  // namespace ebb::command
