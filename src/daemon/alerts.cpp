#include "daemon/alerts.hpp"

#include "daemon/daemon.hpp"
#include "ebb/explain/explain.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"

namespace ebb::daemon {

Names Alerts::update(const Daemon& daemon, const std::vector<engine::Report>& reports,
                     const policy::Notify& rules) {
  const Moment now = io::moment();
  Names news;
  const auto note = [&](const std::string& pool, const std::string& key, const std::string& text,
                        Duration after, std::string_view ending) {
    const std::string prefix = pool.empty() ? "" : pool + ": ";
    Alert& alert = alerts_.try_emplace(prefix + key, now.instant, now.instant).first->second;
    alert.seen_at = now.instant;
    if (now.instant < alert.since + after || std::exchange(alert.was_told, true)) return;
    news.push_back(prefix + text);
    if (!ending.empty()) alert.ending = prefix + std::string(ending);
  };
  const auto note_budgets = [&](const std::string& entry) {
    plan::Quotas budgets = daemon.engine().budgets(entry, now);
    budgets.append_range(daemon.engine().payer_budgets(entry, now));
    for (const auto& budget : budgets) {
      if (const auto notice = budget.adds_up() ? explain::notice_of(budget) : std::nullopt)
        note(entry, notice->key, notice->text, 0s, "");
    }
  };

  if (const Names problems = daemon.problems(); !problems.empty())
    note("", "fault", join(problems, "; "), rules.fault_after, "the state database is healthy again");
  note_budgets("");
  for (const auto& pool : reports) {
    if (!pool.held_by.empty()) continue;
    if (entry_of(pool.name) == pool.name) note_budgets(pool.name);
    if (!pool.problems.empty())
      note(pool.name, "fault", join(pool.problems, "; "), rules.fault_after, "its fault has ended");
    if (pool.unstoppable > 0)
      note(pool.name, "leak", counted(pool.unstoppable, "worker") + " cannot be stopped", rules.fault_after,
           "its workers can be stopped again");
    if (pool.starved_for >= rules.starved_after)
      note(pool.name, "starved",
           fmt::format("work has waited for {}: {}", format_duration(pool.starved_for), pool.starved), 0s,
           "no work starves any more");
    if (pool.countdown && pool.countdown->is_near())
      note(pool.name, "cleanup",
           fmt::format("the cluster will be deleted in {} unless it is used",
                       format_duration(pool.countdown->left)),
           0s, "");
  }
  // One that comes and goes is told of once.
  std::erase_if(alerts_, [&](const auto& entry) {
    const Alert& alert = entry.second;
    if (alert.seen_at + (alert.was_told ? rules.fault_after : 0s) >= now.instant) return false;
    if (!alert.ending.empty()) news.push_back(alert.ending);
    return true;
  });
  return news;
}

}  // namespace ebb::daemon
