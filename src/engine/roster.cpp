#include "roster.hpp"

namespace ebb::engine {

Worker& Roster::add(const std::string& name) {
  const auto entry = workers_.try_emplace(name).first;
  by_name_.emplace(entry->first, entry);
  entry->second.place = awake_.size();
  return *awake_.emplace_back(&entry->second);
}

void Roster::remove(Worker& worker) {
  wake(worker);
  awake_[*worker.place] = nullptr;
  const auto index = by_name_.find(worker.name);
  const auto entry = index->second;
  by_name_.erase(index);
  workers_.erase(entry);
}

const Worker* Roster::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &found->second->second;
}

Worker* Roster::edit(std::string_view name) {
  const Worker* worker = find(name);
  return worker == nullptr ? nullptr : &edit(*worker);
}

Worker& Roster::edit(const Worker& worker) {
  auto& ours = const_cast<Worker&>(worker);
  wake(ours);
  return ours;
}

Roster::Workers& Roster::edit_all() {
  awake_.clear();
  resting_.clear();
  resting_in_all_ = 0;
  oldest_at_rest_ = never;
  for (auto& [name, worker] : workers_) {
    worker.place = awake_.size();
    awake_.push_back(&worker);
  }
  return workers_;
}

void Roster::rest(Worker& worker) {
  awake_[*worker.place] = nullptr;
  worker.place.reset();
  ++resting_in_all_;
  ++resting_[worker.rules];
  oldest_at_rest_ = std::min(oldest_at_rest_, worker.requested_at);
}

void Roster::wake(Worker& worker) {
  if (worker.place) return;
  --resting_in_all_;
  --resting_[worker.rules];
  worker.place = awake_.size();
  awake_.push_back(&worker);
}

void Roster::close_gaps() {
  const auto first_gap = std::ranges::find(awake_, nullptr);
  auto place = static_cast<std::size_t>(first_gap - awake_.begin());
  awake_.erase(std::remove(first_gap, awake_.end(), nullptr), awake_.end());
  for (; place < awake_.size(); ++place) awake_[place]->place = place;
}

int Roster::count(const policy::Shape* shape) const {
  const auto is_of_shape = [&](const Worker* worker) { return worker != nullptr && worker->rules == shape; };
  return resting(shape) + static_cast<int>(std::ranges::count_if(awake_, is_of_shape));
}

int Roster::resting(const policy::Shape* shape) const {
  const auto found = resting_.find(shape);
  return found == resting_.end() ? 0 : found->second;
}

}  // namespace ebb::engine
