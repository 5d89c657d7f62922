#pragma once

#include <map>
#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "worker.hpp"

namespace ebb::engine {

// A fleet's workers. One that a plan has found full of work, with nothing to do about it, rests: plans only
// count it, until there is news of it. So a pass takes time for the workers that matter, however many are
// busy.
class Roster {
 public:
  using Workers = std::map<std::string, Worker, std::less<>>;

  Worker& add(const std::string& name);
  void remove(Worker& worker);
  [[nodiscard]] const Worker* find(std::string_view name) const;
  // These wake the workers that they return.
  Worker* edit(std::string_view name);
  Worker& edit(const Worker& worker);
  Workers& edit_all();
  void rest(Worker& worker);

  [[nodiscard]] const Workers& all() const { return workers_; }
  // With a null for each that has since left or gone to rest.
  [[nodiscard]] const std::vector<Worker*>& awake() const { return awake_; }
  void close_gaps();
  [[nodiscard]] int resting() const { return resting_in_all_; }
  [[nodiscard]] int resting(const policy::Shape* shape) const;
  [[nodiscard]] int count(const policy::Shape* shape) const;
  // No worker at rest was asked for before this.
  [[nodiscard]] Instant oldest_at_rest() const { return oldest_at_rest_; }

 private:
  void wake(Worker& worker);

  Workers workers_;
  boost::unordered_flat_map<std::string_view, Workers::iterator, std::hash<std::string_view>> by_name_;
  std::vector<Worker*> awake_;
  boost::unordered_flat_map<const policy::Shape*, int> resting_;
  int resting_in_all_ = 0;
  Instant oldest_at_rest_ = never;
};

}  // namespace ebb::engine
