#include "lease.hpp"

#include "ebb/model/failure.hpp"

namespace ebb::slurm {

CommentLease::CommentLease(std::shared_ptr<Controller> controller, const std::string& owner,
                           const PoolNodes& pool)
    : controller_(std::move(controller)),
      opening_(fmt::format("[ebb-lease-{} ", digest(owner + "/" + pool.policy().name, 4))) {
  for (const auto& shape : pool.policy().shapes) {
    if (shape.nodes.empty()) continue;
    const std::string& first = *std::ranges::min_element(shape.nodes);
    if (node_.empty() || first < node_) node_ = first;
  }
  for (const auto& declaration : pool.declarations()) {
    if (node_.empty() && !declaration.names.empty()) node_ = declaration.names.front();
  }
}

Task<std::string> CommentLease::read() {
  if (node_.empty()) throw Failure("the pool has no node");
  Names arguments{"show", "node", node_};
  const std::string shown = co_await controller_->scontrol(std::move(arguments));
  if (!shown.starts_with("NodeName=")) throw Failure("Slurm does not show {}", node_);
  constexpr std::string_view key = "Comment=";
  rest_.clear();
  for (const auto line : lines(shown)) {
    if (trim(line).starts_with(key) && trim(line).substr(key.size()) != "(null)")
      rest_ = trim(line).substr(key.size());
  }
  const auto first = rest_.find(opening_);
  const auto last = rest_.find(']', first);
  if (last == std::string::npos) co_return "";
  const std::string text = rest_.substr(first + opening_.size(), last - first - opening_.size());
  rest_.erase(first, last + 1 - first);
  co_return text;
}

Task<> CommentLease::write(std::string text) {
  const std::string comment = fmt::format("{} {}", trim(rest_), text.empty() ? "" : opening_ + text + "]");
  Names arguments{"update", "nodename=" + node_, fmt::format("comment={}", trim(comment))};
  co_await controller_->scontrol(std::move(arguments));
}

}  // namespace ebb::slurm
