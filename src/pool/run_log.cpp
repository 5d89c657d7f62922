#include "ebb/pool/run_log.hpp"

namespace ebb::pool {

RunLog::RunLog(store::Store& store, std::string pool)
    : store_(store), pool_(std::move(pool)), updated_at_(store.last_alive()) {
  for (auto& [worker, run] : store.open_runs(pool_)) written_.emplace(Key{worker, run.job, run.began}, run);
}

void RunLog::update(const plan::Fleet& fleet, Millis now) {
  std::map<Key, Run> current;
  for (const auto& [worker, run] : fleet.observation().runs) {
    Key key{worker, run.job, run.began};
    const auto known = written_.extract(key);
    if (!known || known.mapped().ended != run.ended) store_.record_run(pool_, worker, run);
    current.emplace(std::move(key), run);
  }
  // The scheduler has forgotten these without our seeing them end.
  for (auto& [key, run] : std::exchange(written_, std::move(current))) {
    if (run.ended) continue;
    run.ended = std::max(run.began, updated_at_);
    run.estimated = true;
    store_.record_run(pool_, std::get<0>(key), run);
  }
  updated_at_ = now;
}

}  // namespace ebb::pool
