#pragma once

#include <algorithm>
#include <optional>

#include "backends/slurm/client/state.hpp"
#include "ebb/model/observation.hpp"

namespace ebb::slurm {

// Who runs the programs that start and stop machines.
enum class Operator : std::uint8_t { ebb, slurm };

// What a pool keeps in the Extra field of a node that has one of its machines. That outlives a resume, a
// reconfigure and ebb's own state.
struct Mark {
  std::string address{};
  bool starting = false;  // its start has yet to succeed
  bool leaving = false;   // ebb has asked Slurm to power it down
};

// The reasons that ebb gives a node.
inline constexpr const char* stopping_reason = "ebb: stopping";
inline constexpr const char* off_reason = "ebb: off";

bool has_jobs(const Node& node);
// Slurm wants it up, and it has not registered.
bool is_booting(const Node& node);
// Slurm is past the point at which a job could land.
bool is_powered_down(const Node& node);
// Someone other than ebb and Slurm has written its reason.
bool has_foreign_reason(const Node& node);
// A state or flag of the node that ebb does not know.
std::optional<std::string> unknown_state(const Node& node);

// How a pool marks its nodes, and reads their state.
class Marks {
 public:
  Marks(const std::string& owner, const std::string& pool, Operator machines);

  [[nodiscard]] Operator machines() const { return machines_; }
  [[nodiscard]] std::optional<Mark> on(const Node& node) const;
  [[nodiscard]] std::string text_of(const Mark& mark) const;
  [[nodiscard]] bool is_rival(const Node& node) const;
  // Whether an admin's drain, which Slurm lifts as it powers a node down, is still to be put back.
  [[nodiscard]] bool owes_drain(const Node& node) const;
  [[nodiscard]] Member read(const Node& node) const;

 private:
  [[nodiscard]] std::optional<std::string> fence_on(const Node& node) const;
  [[nodiscard]] Power power_of(const Node& node) const;
  [[nodiscard]] bool is_stoppable(const Node& node) const;

  std::string signature_;
  Operator machines_;
};

}  // namespace ebb::slurm
