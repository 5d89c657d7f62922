#pragma once

#include <optional>

#include "ebb/model/naming.hpp"
#include "ebb/model/observation.hpp"
#include "ebb/slurm/state.hpp"

namespace ebb::probes::slurm {

using namespace ebb::slurm;

// Under Slurm's own power saving: whether the node is up, or on its way up.
bool is_powered(const Node& node);

// What a pool writes on its nodes, and how it reads a node's state. Reason shows why ebb holds a node
// drained; Extra, which outlives a resume, shows that ebb started it, and at which address.
class Marks {
 public:
  Marks(const std::string& owner, const std::string& pool, bool power_saving);

  static constexpr const char* off = "ebb: off";
  [[nodiscard]] const std::string& draining() const { return draining_; }
  [[nodiscard]] std::string started(const std::string& address = {}) const;

  // `has_job` is the queue's word: a node with a suspended job looks idle.
  [[nodiscard]] Member read(const Node& node, bool has_job = false) const;
  [[nodiscard]] Gate gate_of(const Node& node) const { return read(node).gate; }
  [[nodiscard]] std::optional<std::string> address_on(const Node& node) const;
  [[nodiscard]] bool is_rival(const Node& node) const;
  // Whether it is a worker of ours that has joined as a dynamic node.
  [[nodiscard]] bool is_dynamic(const std::string& node) const { return naming_.owns(node); }
  // A state or flag of the node that ebb does not know.
  static std::optional<std::string> unknown_state(const Node& node);

 private:
  [[nodiscard]] bool is_marked(const Node& node) const;
  [[nodiscard]] std::optional<std::string> fence_on(const Node& node) const;

  std::string started_;
  std::string draining_;
  Naming naming_;
  bool power_saving_;
};

}  // namespace ebb::probes::slurm
