#pragma once

#include <list>
#include <ranges>

#include "client.hpp"
#include "ebb/io/waiting.hpp"

namespace ebb::kube {

// A copy of a collection that a list and a watch keep current, for as long as anyone holds it.
class Watch {
 public:
  using Objects = std::map<std::string, Json>;                // by "namespace/name"
  using Listener = std::function<void(const Json& changed)>;  // null when anything may have changed

  // In all namespaces if `space` is empty. All who ask for the same share one.
  static std::shared_ptr<Watch> shared(const std::shared_ptr<Client>& client, const Resource& resource,
                                       const std::string& space, const std::string& selector = {});

  // Waits for the outcome of the first list.
  [[nodiscard]] Task<> settled() const;
  [[nodiscard]] bool current() const { return current_; }
  // Why it is not current; empty until the first list has ended.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  // Throws Failure unless it is current.
  void require_current() const;

  [[nodiscard]] const Json* find(const std::string& space, const std::string& name) const;
  // All of them if `space` is empty.
  [[nodiscard]] auto in(const std::string& space) const {
    const auto first = space.empty() ? objects_.begin() : objects_.lower_bound(space + "/");
    const auto last = space.empty() ? objects_.end() : objects_.lower_bound(space + "0");  // '0' follows '/'
    return std::ranges::subrange(first, last) | std::views::values;
  }
  // Calls the listener for as long as the caller holds the result.
  [[nodiscard]] std::shared_ptr<Listener> listen(Listener listener);

 private:
  friend class Follower;
  void tell(const Json& changed);

  Objects objects_;
  io::Condition has_settled_;
  bool current_ = false;
  std::string problem_;
  std::list<std::weak_ptr<Listener>> listeners_;
};

}  // namespace ebb::kube
