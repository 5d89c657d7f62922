#pragma once

#include <map>
#include <optional>

#include "ebb/daemon/metrics.hpp"
#include "ebb/daemon/state_dir.hpp"
#include "ebb/pool/entry.hpp"

namespace ebb::daemon {

// All pools of one policy file, and those that have left it but still have workers.
class Daemon {
 public:
  using Entries = std::map<std::string, std::shared_ptr<pool::Entry>>;

  // Throws BadPolicy or Failure.
  Daemon(std::filesystem::path policy_file, bool dry_run);
  ~Daemon();

  // Until SIGTERM or SIGINT, which leave every worker running.
  void run();
  // Throws BadPolicy, and then changes nothing.
  void reload();
  // Commits what the pools have queued for the store.
  void flush();

  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] std::vector<pool::Pool*> pools() const;
  [[nodiscard]] bool is_removed(const std::string& pool) const { return removed_.contains(pool); }
  [[nodiscard]] const std::string& owner() const { return site_.owner; }
  [[nodiscard]] Names problems() const;
  [[nodiscard]] Names unhealthy_pools() const;
  [[nodiscard]] const pool::Accounts& accounts() const { return *accounts_; }
  [[nodiscard]] const pool::Meters& meters() const { return *meters_; }
  [[nodiscard]] plan::Spending spending(const std::string& pool) const { return accounts_->spending(pool); }

 private:
  void refuse_unsafe(const policy::Policy& policy);
  void adopt(const policy::Policy& policy);
  std::vector<store::StoredWorker> live_workers(const std::string& entry);
  io::Task<> keep_house();
  void drop_drained_pools();
  [[nodiscard]] std::string status_line() const;

  std::filesystem::path policy_file_;
  std::optional<StateDir> state_dir_;
  std::unique_ptr<store::Store> store_;
  std::unique_ptr<pool::Accounts> accounts_;
  std::unique_ptr<pool::Meters> meters_;
  MetricsServer metrics_server_{*this};
  pool::Site site_;
  Entries entries_;
  std::set<std::string> removed_;
  io::Fault store_fault_{"", "store_failed"};
  io::Fault directory_fault_{"", "store_failed"};
};

}  // namespace ebb::daemon
