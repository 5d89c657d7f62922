#pragma once

#include <unordered_map>

#include "ebb/policy/policy.hpp"
#include "ebb/slurm/controller.hpp"
#include "marks.hpp"

namespace ebb::probes::slurm {

// Slurm refuses a job that no node could run, so each shape of dynamic nodes is declared by as many FUTURE
// nodes as it may ever have. A placeholder's name holds a digest of its shape's size, and so shows when it is
// outdated.
class Placeholders {
 public:
  Placeholders(const std::string& owner, const policy::Pool& pool);

  // Creates those that are missing and deletes those that are outdated. Returns whether it changed any.
  [[nodiscard]] Task<bool> reconcile(std::shared_ptr<Controller> controller,
                                     const std::vector<Node>* nodes) const;
  // Empty unless the node is a current placeholder.
  [[nodiscard]] std::string shape_of(const Node& node) const;
  [[nodiscard]] std::int64_t count() const;

 private:
  struct Group {
    std::string shape;
    std::string stem;
    int count;
    Names settings;
  };

  std::string prefix_;
  std::vector<Group> groups_;
};

}  // namespace ebb::probes::slurm
