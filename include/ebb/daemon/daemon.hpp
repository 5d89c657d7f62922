#pragma once

#include <map>
#include <optional>

#include "ebb/daemon/state_dir.hpp"
#include "ebb/pool/pool.hpp"

namespace ebb::daemon {

// All pools of one policy file, and those that have left it but still have workers.
class Daemon {
 public:
  using Pools = std::map<std::string, std::shared_ptr<pool::Pool>>;

  // Throws BadPolicy or Failure.
  Daemon(std::filesystem::path policy_file, bool dry_run);

  // Until SIGTERM or SIGINT, which leave every worker running.
  void run();
  // Throws BadPolicy, and then changes nothing.
  void reload();
  void set_hold(const std::string& pool, plan::Hold hold);

  [[nodiscard]] const Pools& pools() const { return pools_; }
  [[nodiscard]] bool is_removed(const std::string& pool) const { return removed_.contains(pool); }
  [[nodiscard]] const std::string& owner() const { return site_.owner; }
  [[nodiscard]] Names problems() const;

 private:
  void refuse_unsafe(const policy::Policy& policy);
  void adopt(const policy::Policy& policy);
  void open_pool(const std::shared_ptr<const policy::Pool>& policy, plan::Hold hold);
  void save(const pool::Pool& pool);
  io::Task<> keep_house();
  void flush();
  void drop_drained_pools();
  [[nodiscard]] std::string status_line() const;

  std::filesystem::path policy_file_;
  std::optional<StateDir> state_dir_;
  std::unique_ptr<store::Store> store_;
  pool::Site site_;
  Pools pools_;
  std::set<std::string> removed_;
  io::Fault store_fault_{"", "store_failed"};
  io::Fault directory_fault_{"", "store_failed"};
};

}  // namespace ebb::daemon
