#pragma once

#include <set>

#include "client.hpp"
#include "ebb/model/worker.hpp"

namespace ebb::ec2 {

// One pool's instances. EC2's lists lag, so it keeps each id from its launch until EC2 says that it has
// ended.
class Inventory {
 public:
  struct Known {
    Instance instance;
    std::string worker;
    std::string version{};
    Instant heard_at{};
    bool was_alive = false;    // at some time that this daemon knows of
    bool is_answered = false;  // this daemon has had the reply to its launch, and passed its address on
    bool is_stopped = false;   // by this daemon
    bool is_past = false;      // its worker is gone
    std::optional<Millis> warned_at{};

    [[nodiscard]] bool exists() const { return !is_stopped && instance.state != Instance::State::terminated; }
  };

  Inventory(Client& client, std::string pool_tag) : client_(client), pool_tag_(std::move(pool_tag)) {}

  [[nodiscard]] const std::string& pool_tag_value() const { return pool_tag_; }
  // Returns once it holds a list that began no earlier. One list serves all who wait for it.
  Task<> refresh(Instant since);
  Task<> read_warnings();
  // Returns why EC2 refuses to, by id.
  Task<std::map<std::string, std::string>> terminate(Names ids);

  // What has ended under these names says nothing of the next workers to have them.
  void retire(const Names& workers);
  void add_launched(Instance instance, const std::string& worker, const std::string& version);

  [[nodiscard]] const std::map<std::string, Known>& all() const { return known_; }
  // By worker, the instance that has its name now.
  [[nodiscard]] std::map<std::string, const Known*> current() const;
  // Of every instance that exists under one of the names.
  [[nodiscard]] std::map<std::string, std::string> workers_by_id(const Names& workers) const;
  // The ids of those that a start which seemed to fail has left beside their successors.
  [[nodiscard]] Names strays() const;

 private:
  void take(std::vector<Instance> instances);

  Client& client_;
  std::string pool_tag_;
  std::map<std::string, Known> known_;  // by id
  io::Slots listing_;
  Instant listed_at_ = long_ago;  // when the latest list began
};

}  // namespace ebb::ec2
