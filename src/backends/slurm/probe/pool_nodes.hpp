#pragma once

#include <unordered_map>

#include "ebb/model/naming.hpp"
#include "ebb/policy/policy.hpp"
#include "marks.hpp"

namespace ebb::slurm {

// The nodes of a pool: those that its shapes list, and the dynamic ones that it declares to Slurm. A dynamic
// node's name holds a digest of its shape's size, and so shows when it is outdated.
class PoolNodes {
 public:
  struct Place {
    const policy::Shape* shape = nullptr;  // null for another's node
    bool outdated = false;
  };
  struct Declaration {
    Names names;
    Names settings;  // words of a slurm.conf node line
  };

  PoolNodes(const std::string& owner, std::shared_ptr<const policy::Pool> pool);

  [[nodiscard]] Place place_of(const std::string& node) const;
  [[nodiscard]] bool is_dynamic(const std::string& node) const { return naming_.owns(node); }
  [[nodiscard]] const policy::Pool& policy() const { return *pool_; }
  [[nodiscard]] const std::vector<Declaration>& declarations() const { return declarations_; }
  // The listed nodes that are not among `present`, in order.
  [[nodiscard]] Names missing_from(const std::vector<Node>& present) const;

 private:
  std::shared_ptr<const policy::Pool> pool_;
  Naming naming_;
  std::unordered_map<std::string, const policy::Shape*> shapes_;
  std::vector<Declaration> declarations_;
};

}  // namespace ebb::slurm
