#include "notes.hpp"

#include <fmt/core.h>

#include "calls.hpp"
#include "ebb/explain/explain.hpp"

namespace ebb::engine {
namespace {

constexpr Duration between_saves = 10s;
// A notice that comes back within this time is not news.
constexpr Duration notice_memory = 5min;
// By then a list that lags has caught up.
constexpr Duration longest_unlisted = 2min;

}  // namespace

RunLog::RunLog(const Memory& memory, Moment now)
    : updated_at_(cost::to_millis(now.wall_of(memory.last_alive))) {
  for (const auto& [worker, run] : memory.open_runs)
    written_.emplace(std::tuple(worker, run.job, run.began), run);
}

void RunLog::update(const Fleet& fleet) {
  auto before = std::exchange(written_, {});
  for (const auto& [worker, run] : fleet.observation.runs) {
    std::tuple key{worker, run.job, run.began};
    const auto known = before.extract(key);
    if (!known || known.mapped().ended != run.ended) fleet.out.note(effect::SaveRun{worker, run});
    written_.emplace(std::move(key), run);
  }
  // The scheduler has forgotten these without our seeing them end.
  for (auto& [key, run] : before) {
    if (run.ended) continue;
    run.ended = std::max(run.began, updated_at_);
    run.estimated = true;
    fleet.out.note(effect::SaveRun{std::get<0>(key), run});
  }
  updated_at_ = cost::to_millis(fleet.shared.now.wall);
}

void ShapeNotes::update(const Fleet& fleet) {
  // A failing store would queue up every version.
  if (!fleet.shared.can_record) return;
  if (fleet.out.now() >= saved_at_ + between_saves) save(fleet);
  for (const auto& shape : fleet.policy->shapes) {
    // Where a shape's nodes differ, the first stands for all.
    const auto& kinds = fleet.observation.kinds;
    const auto kind = shape.nodes.empty() && !fleet.policy->asks_for_size(shape)
                          ? kinds.end()
                          : std::ranges::find(kinds, shape.name, &Kind::shape);
    if (kind != kinds.end() && std::exchange(sizes_[shape.name], kind->size) != kind->size)
      fleet.out.note(effect::SaveSize{shape.name, kind->size});
  }
}

void ShapeNotes::save(const Fleet& fleet) {
  for (const auto& [shape, forecast] : fleet.forecasts) {
    if (forecast.outlook().from > saved_at_)
      fleet.out.note(effect::SaveForecast{shape, forecast.save(fleet.shared.now)});
  }
  saved_at_ = fleet.out.now();
}

void NoticeLog::update(const Outbox& out, std::vector<Notice> notices) {
  for (auto& notice : notices) {
    if (seen_at_.insert_or_assign(notice.key, out.now()).second)
      out.log(Level::warning, "notice", std::move(notice.text));
  }
  std::erase_if(seen_at_, [&](const auto& entry) { return entry.second + notice_memory < out.now(); });
}

void DryRunLog::update(const Fleet& fleet, const Pass& pass) {
  const auto before = std::exchange(lines_, {});
  std::map<Verb, std::int64_t> counts;
  for (const auto& action : actions_of(fleet, pass)) {
    peaks_[action.verb] = std::max(peaks_[action.verb], counts[action.verb] += std::ssize(action.workers));
    LogLine line = describe(action);
    if (action.verb == Verb::drain || is_upkeep(action.verb))
      line.level = Level::info;  // nothing will follow to tell the story
    line.message += " (dry run)";
    lines_.insert(line.message);
    if (!before.contains(line.message)) fleet.out.note(effect::Log{std::move(line)});
  }
}

void DryRunLog::sum_up(const Fleet& fleet) {
  fleet.out.log(
      Level::info, "summary",
      fmt::format("the dry run would have started up to {} at a time, and stopped up to {}{}",
                  counted(peaks_[Verb::start], "worker"), std::max(peaks_[Verb::drain], peaks_[Verb::stop]),
                  fleet.picks_nodes()
                      ? "; it would have kept up to " + counted(peaks_[Verb::close], "node") + " closed"
                      : ""));
}

std::vector<Notice> notices_of(const Fleet& fleet, const Pass& pass) {
  std::vector<Notice> all = explain::notices(pass.situation, pass.plan);
  if (std::ranges::count(pass.statuses, plan::Cause::held_as_stranger, &Status::why) > 0) {
    all.push_back({"stranger",
                   "not stopping a worker that never joined, because one of another name has joined since "
                   "and has work; a worker's name must be {name}"});
  }
  for (const auto& provider : fleet.providers) {
    if (provider.rivals.empty()) continue;
    all.push_back({"rivals", fmt::format("found {} of a pool with this name under another owner, such as {}; "
                                         "ebb leaves them alone, so if `name` was changed, stop them by hand",
                                         counted(std::ssize(provider.rivals), "worker"),
                                         excerpt(provider.rivals.front()))});
  }
  const auto unlisted = std::ranges::find_if(fleet.strangers, [&](const auto& entry) {
    return entry.second + longest_unlisted < fleet.observation.ended && fleet.naming.owns(entry.first);
  });
  if (unlisted != fleet.strangers.end())
    all.push_back(
        {"unlisted", fmt::format("{} is in the scheduler, but no scaler lists it; stop its machine by hand",
                                 unlisted->first)});
  return all;
}

}  // namespace ebb::engine
