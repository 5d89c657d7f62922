#pragma once

#include "daemon/alerts.hpp"
#include "daemon/notifier.hpp"
#include "ebb/daemon/state_dir.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/runtime/runtime.hpp"
#include "metrics.hpp"

namespace ebb::daemon {

// The process around the runtime: its policy file, state directory, signals and sockets.
class Daemon {
 public:
  Daemon(std::filesystem::path policy_file, bool dry_run);

  void run();
  // Throws BadPolicy, and then changes nothing.
  void reload();

  [[nodiscard]] runtime::Runtime& runtime() const { return *runtime_; }
  [[nodiscard]] const engine::Engine& engine() const { return runtime_->engine(); }
  // Of the entry, and then of each pool that it has discovered.
  [[nodiscard]] std::vector<engine::Report> reports(const std::string& entry, engine::Detail detail) const;
  [[nodiscard]] std::vector<engine::Report> reports(engine::Detail detail) const;
  [[nodiscard]] Names problems() const;
  [[nodiscard]] std::filesystem::path database() const { return state_path_ / store::database_name; }
  [[nodiscard]] const std::string& timezone() const { return timezone_; }

 private:
  void refuse_unsafe(const policy::Policy& policy);
  void adopt(const policy::Policy& policy);
  void open_user_socket();
  io::Task<> keep_house();

  std::filesystem::path policy_file_;
  std::filesystem::path state_path_;
  std::optional<StateDir> state_dir_;
  std::string owner_;
  std::string timezone_;
  std::optional<policy::Notify> notify_;
  Alerts alerts_;
  Notifier notifier_;
  std::unique_ptr<runtime::Runtime> runtime_;
  MetricsServer metrics_server_{*this};
  io::LoggedFault directory_fault_{"", "store_failed"};
};

}  // namespace ebb::daemon
