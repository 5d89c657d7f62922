#include <algorithm>
#include <ranges>

#include "backends/slurm/client/settings.hpp"
#include "backends/slurm/probe/ahead.hpp"
#include "backends/slurm/probe/remarks.hpp"
#include "check.hpp"
#include "ebb/io/http.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/policy/reader.hpp"
#include "lease.hpp"
#include "prolog.hpp"
#include "recipe.hpp"
#include "upkeep.hpp"

namespace ebb::slurm {
namespace {

constexpr Duration configuration_life = 1min;

// A short request is mostly the wait for munge. A long one is the controller's own work, and gets a quarter
// of the usual allowance, to leave room for the reads of the queue.
Duration load_of(Duration took) { return took < 10ms ? took : 4 * took; }

// Of "slurm(64030)".
unsigned slurm_user_of(const Configuration& configuration) {
  const std::string user = configuration.get("SlurmUser");
  return static_cast<unsigned>(to_integer(split(split(user, '(').back(), ')').front()).value_or(0));
}

class SlurmProbe : public runtime::Probe {
 public:
  SlurmProbe(const SlurmRecipe& recipe, const runtime::Context& context,
             std::shared_ptr<const policy::Pool> pool)
      : controller_(recipe.route.open([this](const std::string& kind, Duration took) {
          pacer().charge(kind, load_of(took), io::now());
        })),
        partitions_(recipe.partitions),
        context_(context),
        tag_(digest(context.owner + "/" + context.pool, 4)),
        closure_(fmt::format("{}{}-{}", closure_prefix, Naming::slug(context.pool), tag_)),
        pool_(context.owner, std::move(pool)),
        marks_(context.owner, context.pool, recipe.machines),
        power_(controller_, marks_),
        lease_(controller_, context.owner, pool_) {}
  SlurmProbe(const SlurmProbe&) = delete;
  SlurmProbe& operator=(const SlurmProbe&) = delete;
  ~SlurmProbe() override {
    if (prologs_) prologs_->close();
  }

  Task<bool> changed() override {
    const Activity before = activity_;
    activity_ = co_await controller_->activity();
    is_queue_stale_ = is_queue_stale_ || activity_.of_queue != before.of_queue;
    co_return activity_.of_nodes != before.of_nodes ||
        (is_queue_stale_ && io::now() >= snapshot_.queue.next_read_at());
  }

  Task<Observation> observe(runtime::Question question) override {
    // Not before, since a standby reads nothing and must hold no job back.
    if (!prologs_ && !context_.dry_run) prologs_ = PrologServer::open(context_.changed);
    try {
      co_return co_await look(std::move(question));
    } catch (const Failure&) {
      if (prologs_) prologs_->read_failed();
      throw;
    }
  }

  Task<> reserve(Names nodes) override { return power_.power_up(std::move(nodes)); }
  Task<> admit(std::vector<runtime::Admission> workers) override { return power_.admit(std::move(workers)); }
  Task<> forget(Names gone) override { return power_.forget(std::move(gone)); }

  Task<DrainRefusals> drain(Names workers) override {
    co_await power_.power_down(std::move(workers));
    co_return DrainRefusals();
  }

  Task<Names> keep_up(Verb verb, Names nodes) override {
    if (verb == Verb::requeue) co_return co_await power_.requeue(std::move(nodes), Interactive::keep);
    if (verb == Verb::give_up) co_return co_await power_.requeue(std::move(nodes), Interactive::fail);
    if (verb == Verb::close)
      co_await close_nodes(controller_, closure_, nodes, closure_life(snapshot_.configuration));
    if (verb == Verb::ask_plans)
      co_await shorten_closure(controller_, closure_, short_closure_life(snapshot_.configuration));
    if (verb == Verb::switch_off) co_await power_.switch_off(nodes);
    if (verb == Verb::repair) co_await make_repairs(controller_, repairs_);
    if (verb == Verb::release) co_await release();
    co_return Names();
  }

  Task<> remark(Names jobs, std::vector<Remark> remarks) override {
    const auto known = snapshot_.queue.jobs_by_id();
    std::vector<std::pair<Job, Remark>> changes;
    for (const auto& [id, remark] : std::views::zip(jobs, remarks)) {
      if (known.contains(id)) changes.emplace_back(*known.at(id), remark);
    }
    co_await write_remarks(controller_, tag_, changes);
    // A long queue is not read again at once.
    for (const auto& [job, remark] : changes) snapshot_.queue.replace(with_remark(job, tag_, remark));
  }

  Task<std::string> read_lease() override { return lease_.read(); }
  Task<> write_lease(std::string text) override { return lease_.write(std::move(text)); }

  Task<runtime::Findings> check() override {
    co_await read();
    activity_ = co_await controller_->activity();
    runtime::Findings findings =
        check_configuration(snapshot_, pool_, marks_.machines(), context_.listed_nodes);
    findings.push_back(check_clock(activity_, io::moment().wall));
    for (const auto& notice : slurm::observe(snapshot_, pool_, marks_, closure_).notices)
      findings.push_back({notice.key == "missing" ? Level::error : Level::warning, notice.text});
    Names known;
    for (const auto& entry : snapshot_.configuration.partitions) known.push_back(entry.first);
    for (const auto& partition : partitions_) {
      if (contains(known, partition)) continue;
      findings.push_back({Level::error, fmt::format("Slurm has no partition '{}'{}", excerpt(partition),
                                                    policy::suggestion(partition, known))});
    }
    const auto ours = std::ranges::find_if(
        snapshot_.nodes, [&](const Node& node) { return pool_.place_of(node.name).shape != nullptr; });
    if (ours != snapshot_.nodes.end()) findings.push_back(co_await check_right_to_update(*ours));
    co_return findings;
  }

  [[nodiscard]] Duration read_every() const override { return 5s; }

 private:
  // They outlast a reload.
  [[nodiscard]] RunTimes& run_times() const {
    static std::map<std::string, RunTimes> by_cluster;
    return by_cluster[pool_.policy().probe->identity];
  }

  Task<Observation> look(runtime::Question question) {
    const Instant began = io::now();
    co_await read();
    const Names missing = lines_to_add(snapshot_, pool_, marks_.machines());
    const std::string advice = "slurm.conf needs these lines: " + join(missing, ", ");
    if (!missing.empty()) configured_at_ = long_ago;
    if (!missing.empty() && !context_.dry_run) throw Failure("{}", advice);

    Observation observation = slurm::observe(snapshot_, pool_, marks_, closure_);
    add_jobs_ahead(snapshot_, run_times(), observation);
    // No counter shows when the backfilling has made its plans.
    if (observation.nodes.shows_plans) observation.stale_at = std::min(observation.stale_at, io::now() + 1s);
    if (!missing.empty()) observation.notices.push_back({"slurm.conf", advice});
    for (auto& member : observation.members) {
      if (context_.dry_run && member.power == Power::unsettled) member.power = Power::off;
    }
    repairs_ = find_repairs(snapshot_, pool_, marks_, question.prices);
    // Only an update of a node makes Slurm look at the queue again at once.
    const auto is_idle = [&](const Node& node) {
      return node.state == "IDLE" && !is_powered_down(node) && pool_.place_of(node.name).shape != nullptr;
    };
    if (const auto idle = std::ranges::find_if(snapshot_.nodes, is_idle);
        idle != snapshot_.nodes.end() && repairs_.empty() && snapshot_.queue.has_overdue_job())
      repairs_.updates[{.weight = idle->weight}] = {idle->name};
    observation.nodes.needs_repair = !repairs_.empty();
    observation.nodes.needs_release = !observation.nodes.remarks.value_or({}).empty() ||
                                      snapshot_.reservation(closure_) != nullptr || !held_nodes().empty() ||
                                      !removable_nodes(snapshot_.nodes, pool_, marks_).empty();
    if (prologs_) prologs_->update(observation, began, slurm_user_of(snapshot_.configuration));

    std::vector<Task<>> calls;
    for (auto& member : observation.members) {
      if (member.joined && contains(question.suspects, member.name)) calls.push_back(listen_for(&member));
    }
    co_await io::all(std::move(calls));
    co_return observation;
  }

  Task<> read() {
    if (io::now() > configured_at_ + configuration_life) {
      snapshot_.configuration = co_await controller_->configuration();
      configured_at_ = io::now();
    }
    // In this order, a node that Slurm took just before it was closed never looks both closed and off.
    std::vector<Reservation> reservations = co_await controller_->reservations();
    std::vector<Node> nodes = co_await read_nodes();
    if (io::now() >= snapshot_.queue.next_read_at()) {
      is_queue_stale_ = false;
      Queue queue(partitions_.empty() ? partitions_of(nodes, pool_) : partitions_, io::moment(), tag_);
      const JobVisitor add = [&](Job job) { queue.add(std::move(job)); };
      co_await controller_->jobs(add);
      queue.close();
      run_times().learn(queue.placed());
      snapshot_.queue = std::move(queue);
    }
    flag_maintenance(reservations, nodes);
    snapshot_.reservations = std::move(reservations);
    snapshot_.nodes = std::move(nodes);
    snapshot_.now = io::moment();
  }

  Task<std::vector<Node>> read_nodes() {
    try {
      co_return co_await controller_->nodes(Names());
    } catch (const Failure& failure) {
      if (!hides_cloud_nodes(snapshot_.configuration) || !contains(failure.what(), "printed no nodes")) throw;
    }
    co_return std::vector<Node>();
  }

  // Those that ebb has drained, and that have no job.
  [[nodiscard]] Names held_nodes() const {
    Names names;
    for (const auto& node : snapshot_.nodes) {
      const bool is_ours = pool_.place_of(node.name).shape != nullptr && !marks_.is_rival(node);
      const bool is_held = node.has("DRAIN") || node.has("POWERING_DOWN") || node.has("POWER_DOWN");
      if (is_ours && is_held && node.reason.starts_with("ebb: ") && !has_jobs(node) &&
          marks_.machines() == Operator::ebb)
        names.push_back(node.name);
    }
    return names;
  }

  Task<> release() {
    co_await close_nodes(controller_, closure_, Names());
    co_await read();
    std::vector<std::pair<Job, Remark>> remarked;
    const JobVisitor find_remarked = [&](Job job) {
      if (remark_on(job, tag_)) remarked.emplace_back(std::move(job), Remark());
    };
    co_await controller_->jobs(find_remarked);
    co_await write_remarks(controller_, tag_, std::move(remarked));
    Names held = held_nodes();
    std::erase_if(held, [&](const std::string& name) {
      return !is_powered_down(*std::ranges::find(snapshot_.nodes, name, &Node::name));
    });
    const NodeUpdate resume{.state = "resume", .extra = ""};
    co_await controller_->update(std::move(held), resume);
    co_await power_.switch_off(held_nodes());
    Repairs removal;
    removal.to_delete = removable_nodes(snapshot_.nodes, pool_, marks_);
    co_await make_repairs(controller_, std::move(removal));
  }

  // Slurm takes minutes to miss a node, so whether one that a list left out still lives is asked of its
  // slurmd.
  Task<> listen_for(Member* member) const {
    const Node node = *std::ranges::find(snapshot_.nodes, member->name, &Node::name);
    const std::string port = node.port.empty() ? snapshot_.configuration.get("SlurmdPort") : node.port;
    const bool answers = co_await io::accepts_connections(node.address, port, 1s);
    if (answers) member->heard_at = io::now();
  }

  Task<runtime::Finding> check_right_to_update(Node node) {
    const NodeUpdate unchanged{.weight = node.weight};
    try {
      co_await controller_->update(Names(1, node.name), unchanged);
    } catch (const Failure& failure) {
      co_return runtime::Finding{
          Level::error, fmt::format("this account may not update nodes ({}); run ebb as SlurmUser, {}, or "
                                    "give its account AdminLevel=Administrator",
                                    failure.what(), snapshot_.configuration.get("SlurmUser"))};
    }
    co_return runtime::Finding{Level::info, "the controller answers, and this account may update nodes"};
  }

  std::shared_ptr<Controller> controller_;
  Names partitions_;
  runtime::Context context_;
  std::string tag_;
  std::string closure_;
  PoolNodes pool_;
  Marks marks_;
  PowerControl power_;
  CommentLease lease_;
  std::shared_ptr<PrologServer> prologs_;

  Snapshot snapshot_;
  Repairs repairs_;
  Activity activity_;
  Instant configured_at_ = long_ago;
  bool is_queue_stale_ = true;
};

}  // namespace

std::shared_ptr<runtime::Probe> SlurmRecipe::make(const runtime::Context& context,
                                                  std::shared_ptr<const policy::Pool> pool) const {
  return std::make_shared<SlurmProbe>(*this, context, std::move(pool));
}

}  // namespace ebb::slurm
