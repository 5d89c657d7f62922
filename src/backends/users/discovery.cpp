// Keeps the clusters that users have made known to one entry, also across a restart.
#include "backends/users/cluster_policy.hpp"
#include "backends/users/recipe.hpp"
#include "ebb/io/url.hpp"
#include "ebb/runtime/runtime.hpp"
#include "ebb/store/history.hpp"

namespace ebb::users {
namespace {

constexpr std::ptrdiff_t most_clusters_of_a_user = 32;

class Register : public runtime::UserDiscovery, public std::enable_shared_from_this<Register> {
 public:
  Register(runtime::Runtime& runtime, engine::PoolPolicy policy)
      : runtime_(runtime), policy_(std::move(policy)) {}

  // Not at once, since a round needs the engine to take each event as it is sent.
  static io::Task<> run(std::shared_ptr<Register> self) {
    co_await self->news_.wait_until(long_ago);
    for (const auto& name : self->runtime_.store().pools_below(self->policy_->name)) self->recall(name);
    while (!self->is_closed_) {
      self->round();
      co_await self->news_.wait_until(self->clusters_.empty() ? never : io::now() + 1s);
    }
  }

  void set_policy(engine::PoolPolicy policy) override {
    policy_ = std::move(policy);
    news_.notify();
  }

  void close() override {
    is_closed_ = true;
    news_.notify();
  }

  // Only daemons on this machine can serve its users, and those are kept apart without a lease.
  io::Task<std::string> read_lease() override { co_return lease_; }
  io::Task<> write_lease(std::string text) override {
    lease_ = std::move(text);
    co_return;
  }

  [[nodiscard]] bool admits(const io::Account& user) const override {
    const Recipe& recipe = recipe_of(*policy_);
    return !policy_->removed &&
           (contains(recipe.users, "*") || contains(recipe.users, user.name) ||
            std::ranges::find_first_of(recipe.groups, user.groups) != recipe.groups.end());
  }

  io::Json take(const io::Account& user, const runtime::ClusterRequest& request) override {
    const std::string name = fmt::format("{}/{}/{}", policy_->name, io::url_encode(user.name), request.name);
    refuse_excess(*policy_, request);
    const auto known = clusters_.find(name);
    if (known != clusters_.end() && known->second.request.id != request.id)
      throw Failure("you have a cluster called {} already", request.name);
    const auto is_theirs = [&](const auto& entry) { return entry.second.user.id == user.id; };
    if (known == clusters_.end() && std::ranges::count_if(clusters_, is_theirs) >= most_clusters_of_a_user)
      throw Failure("you have {} clusters, which is the most", most_clusters_of_a_user);
    Cluster& cluster = known != clusters_.end() ? known->second : add(name, user, request);
    cluster.user = user;
    cluster.request = request;
    // Before the engine knows of it, and so before any start.
    const io::Json record{
        {"id", user.id}, {"user", user.name}, {"groups", user.groups}, {"request", request.text}};
    runtime_.store().set_setting(store::pool_setting(name, "cluster"), io::dump_json(record));
    announce(name, cluster);
    const bool is_local =
        std::ranges::all_of(policy_->scalers, [](const auto& scaler) { return scaler->runs_on.empty(); });
    return {
        {"pool", policy_->name}, {"name", name}, {"is_local", is_local}, {"most", most_workers(*policy_)}};
  }

 private:
  struct Cluster {
    io::Account user;
    runtime::ClusterRequest request;
    std::shared_ptr<Notebook> notebook;
    engine::PoolPolicy entry{};  // as of the latest announcement
  };

  Cluster& add(const std::string& name, const io::Account& user, const runtime::ClusterRequest& request) {
    // The engine must hear of the end before it does of the workers that went with it.
    const auto on_end = [weak = weak_from_this(), name] {
      const auto self = weak.lock();
      if (self && self->is_open(name) && self->clusters_.contains(name))
        self->announce(name, self->clusters_.at(name));
    };
    const auto notebook = std::make_shared<Notebook>(user.id, request.id, on_end);
    news_.notify();
    return clusters_.try_emplace(name, Cluster{user, request, notebook}).first->second;
  }

  void recall(const std::string& name) {
    const auto stored = runtime_.store().setting(store::pool_setting(name, "cluster"));
    if (!stored) return;
    const io::Json record = io::parse_json(*stored, "a stored cluster");
    add(name, {record.at("id"), record.at("user"), record.at("groups")},
        std::get<runtime::ClusterRequest>(runtime::parse_user_request(io::text_at(record, {"request"}))));
  }

  void announce(const std::string& name, Cluster& cluster) {
    cluster.entry = policy_;
    const bool matches = !cluster.notebook->has_ended() && admits(cluster.user);
    auto pool = cluster_policy(*policy_, name, cluster.user.name, cluster.request, cluster.notebook);
    auto memory = is_open(name) ? std::nullopt : runtime_.recall(*pool);
    runtime_.send({name, engine::event::Found{std::move(pool), std::move(memory), matches, true, {}}});
  }

  [[nodiscard]] bool is_open(const std::string& name) const {
    return runtime_.engine().policy_of(name) != nullptr;
  }

  void round() {
    for (auto& [name, cluster] : clusters_) {
      if (cluster.entry != policy_) announce(name, cluster);
    }
    std::erase_if(clusters_, [&](const auto& entry) { return !is_open(entry.first); });
    runtime_.send({policy_->name, engine::event::Surveyed{true, clusters_.empty(), {}}});
  }

  runtime::Runtime& runtime_;
  engine::PoolPolicy policy_;
  io::Signal news_;
  std::map<std::string, Cluster> clusters_;  // by pool
  std::string lease_;
  bool is_closed_ = false;
};

}  // namespace

std::shared_ptr<runtime::Discovery> Recipe::open(runtime::Runtime& runtime, engine::PoolPolicy policy) const {
  auto clusters = std::make_shared<Register>(runtime, std::move(policy));
  io::spawn(Register::run(clusters));
  return clusters;
}

}  // namespace ebb::users
