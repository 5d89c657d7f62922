#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ebb/model/text.hpp"

namespace ebb::slurm {

// A job's --constraint, such as "(big|small)&fast", "[rack1|rack2]" or "[small*2&big*1]".
class Constraint {
 public:
  struct Count {
    std::string expression;
    int nodes;
  };

  // Throws Failure.
  explicit Constraint(std::string_view text);

  // Whether a node with these features may be one of the job's.
  [[nodiscard]] bool allows(const Names& features) const;
  // So many of its nodes must match each of these.
  [[nodiscard]] const std::vector<Count>& counts() const { return counts_; }
  // If there are any, all its nodes must match the same one of these.
  [[nodiscard]] const Names& alternatives() const { return alternatives_; }

 private:
  bool evaluate(std::string_view& rest, const Names& features, int depth, Constraint* notes) const;

  std::string text_;
  std::vector<Count> counts_;
  Names alternatives_;
};

}  // namespace ebb::slurm
