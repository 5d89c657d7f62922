#pragma once

#include "port.hpp"
#include "replies.hpp"

namespace ebb::dask {

// Whether the scheduler's own port can be reached, and what only that tells. It is asked seldom, and only a
// first read waits for it.
class PortWatch {
 public:
  PortWatch(const Connection& connection, const policy::Pool& pool)
      : routes_(connection.port_routes),
        timeout_(connection.timeout),
        needs_users_(pool.min_while_connected > 0) {}

  // Null if no route leads to the scheduler that reports this address.
  Task<std::shared_ptr<Control>> open(std::string reported);
  // Empty unless the latest try failed.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Whether to call survey() now. To be asked after each read.
  bool is_due(const State& state, bool has_workers);
  // Returns whether it found news.
  Task<bool> survey(State state);

  void note(const Identity& identity);
  // Of a call that closes or reopens a worker. The next survey comes soon, and tells whether it did.
  void expect(const std::string& address, bool closed);
  [[nodiscard]] bool has_closed_workers() const { return !closed_.empty(); }
  [[nodiscard]] bool is_closed(const std::string& address) const { return closed_.contains(address); }
  // Stands in for the count that only /metrics has.
  [[nodiscard]] std::int64_t withdrawals() const { return withdrawals_; }
  // As last counted. A worker's own client must not keep that worker for min_while_connected.
  [[nodiscard]] std::int64_t clients_without_user() const { return clients_without_user_; }

 private:
  [[nodiscard]] bool should_count_clients(const State& state) const;
  Task<> count_clients(std::shared_ptr<Control> control, Counts counts);
  Task<> count_withdrawals(std::shared_ptr<Control> control);

  std::function<std::vector<PortRoute>(const std::string&)> routes_;
  Duration timeout_;
  bool needs_users_;
  std::string last_route_;
  std::string problem_;
  Instant surveyed_at_ = long_ago;  // never while a survey runs
  Instant confirm_at_ = never;
  Instant unserved_since_ = never;  // since tasks have waited with no reason to be seen
  std::set<std::string> closed_;
  std::vector<std::size_t> task_digests_;  // sorted
  std::int64_t withdrawals_ = 0;
  std::int64_t clients_without_user_ = 0;
  Counts clients_counted_for_;
};

}  // namespace ebb::dask
