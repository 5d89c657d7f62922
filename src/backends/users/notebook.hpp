#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ebb/io/child.hpp"
#include "ebb/io/json.hpp"
#include "ebb/policy/command_line.hpp"
#include "ebb/policy/policy.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::users {

// The user's own process that holds a cluster's scheduler. It starts the workers when ebb asks, so ebb needs
// no right to act as anyone. It is not trusted, and listens for as long as the cluster lives.
class Notebook : public std::enable_shared_from_this<Notebook> {
 public:
  Notebook(unsigned user, std::string id, std::function<void()> on_end)
      : user_(user), id_(std::move(id)), on_end_(std::move(on_end)) {}

  // Throws Failure.
  io::Task<io::Json> call(std::string op, io::Json arguments, Duration timeout = 30s);
  // Asks the kernel, unless it is known to have.
  bool has_ended();
  [[nodiscard]] const std::string& id() const { return id_; }

 private:
  // Empty if it is busy, or has ended.
  io::Descriptor dial();

  unsigned user_;
  std::string id_;
  std::function<void()> on_end_;
  bool has_ended_ = false;
};

// The part of a scaler's settings that lets it serve a user's cluster.
struct WorkerCommand {
  virtual ~WorkerCommand() = default;

  Names command;
  std::shared_ptr<Notebook> notebook;  // null unless it does

  // Where users bring clusters, the default is Dask's worker in their own Python.
  void read(policy::Section& scaler, const policy::Pool& pool);
};

}  // namespace ebb::users
