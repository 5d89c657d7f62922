#include <algorithm>

#include "check.hpp"
#include "ebb/io/http.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/policy/reader.hpp"
#include "placeholders.hpp"
#include "queue.hpp"
#include "recipe.hpp"
#include "runs.hpp"

namespace ebb::probes::slurm {
namespace {

constexpr Duration configuration_life = 1min;

class SlurmProbe : public pool::Probe {
 public:
  SlurmProbe(const SlurmRecipe& recipe, const pool::Context& context, const policy::Pool& pool)
      : controller_(recipe.route.open(
            [this](const std::string& kind, Duration took) { pacer().charge(kind, took, io::now()); })),
        partitions_(recipe.partitions),
        power_saving_(recipe.power_saving),
        dry_run_(context.dry_run),
        marks_(context.owner, context.pool, recipe.power_saving),
        placeholders_(context.owner, pool) {
    for (const auto& shape : pool.shapes) {
      for (const auto& node : shape.nodes) shapes_[node] = shape.name;
    }
  }

  Task<bool> changed() override {
    const std::string before = activity_.signature;
    activity_ = co_await controller_->activity();
    co_return activity_.signature != before;
  }

  Task<Observation> observe(pool::Question question) override {
    if (io::now() > configured_at_ + configuration_life) {
      configuration_ = co_await controller_->configuration();
      configured_at_ = io::now();
    }
    // Nodes first: a job that starts in between is then missed for a moment, and never counted twice.
    std::vector<Node> nodes = co_await controller_->nodes(Names());
    if (!dry_run_ && co_await placeholders_.reconcile(controller_, &nodes))
      nodes = co_await controller_->nodes(Names());
    Queue queue;
    queue.jobs = co_await controller_->jobs();
    const bool licensed = std::ranges::any_of(
        queue.jobs, [](const Job& job) { return job.pending() && !job.licenses.empty(); });
    if (licensed) queue.free_licenses = co_await controller_->licenses();
    queue.jobs_ended = activity_.jobs_ended;
    queue.now = io::moment();

    Observation observation;
    observation.placement_time = placement_time(configuration_);
    NodeShapes shapes = shapes_;
    for (const auto& node : nodes) {
      if (auto shape = placeholders_.shape_of(node); !shape.empty()) shapes[node.name] = std::move(shape);
    }
    Cluster cluster = survey(nodes, queue.jobs, shapes, marks_, partitions_, observation);
    cluster.configuration = &configuration_;
    const auto is_ours = [&](const std::string& node) {
      return shapes_.contains(node) || marks_.is_dynamic(node);
    };
    add_runs(queue.jobs, cluster, is_ours, observation);
    queue_reader_.read(std::move(queue), cluster, observation);

    if (power_saving_) {
      for (auto& demand : std::exchange(observation.demand, {}))
        observation.blocked.push_back({std::move(demand.id), "Slurm starts its nodes"});
    }

    std::erase_if(nodes,
                  [](const Node& node) { return node.state == "FUTURE"; });  // so that they match the members
    std::vector<Task<>> calls;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      Member& member = observation.members[i];
      if (member.joined && contains(question.suspects, member.name))
        calls.push_back(listen_for(nodes[i], &member));
      if (is_unexpected(member) && shapes_.contains(member.name))
        calls.push_back(confirm_up(nodes[i], &member));
      // The ping that a node has to answer after an undrain moves no counter.
      const bool awaits_ping = member.gate == Gate::open && nodes[i].state == "IDLE" && !member.joined;
      if (awaits_ping && member.marked)
        observation.stale_at = std::min(observation.stale_at, io::now() + 500ms);
    }
    co_await io::all(std::move(calls));
    co_return observation;
  }

  Task<> reserve(Names nodes) override {
    if (power_saving_) co_return;
    std::erase_if(nodes, [&](const std::string& name) { return !shapes_.contains(name); });
    const NodeUpdate mark{.extra = marks_.started()};
    co_await controller_->update(std::move(nodes), mark);
  }

  Task<> admit(std::vector<pool::Admission> workers) override {
    Names names;
    for (const auto& worker : workers) {
      names.push_back(worker.name);
      if (worker.address.empty() || !shapes_.contains(worker.name)) continue;
      const NodeUpdate address{.extra = marks_.started(worker.address), .address = worker.address};
      co_await controller_->update(Names(1, worker.name), address);
    }
    // After "undrain", a node that has registered waits for its next ping, which takes 10 s while other nodes
    // are off. "idle" spares it that, but would give jobs to a node that is still booting, and so would
    // "resume". So a node that is about to register gets a moment to do so.
    const NodeUpdate idle{.state = "idle"};
    const NodeUpdate undrain{.state = "undrain"};
    for (const Instant patience = io::now() + 600ms; !names.empty();) {
      Names up;
      Names others;
      const std::vector<Node> nodes = co_await read(std::exchange(names, Names()));
      for (const auto& node : nodes) {
        const Member member = marks_.read(node);
        if (!node.has("DRAIN") || member.gate == Gate::fenced) continue;
        const bool is_new = member.gate == Gate::parked && !member.busy;
        bool answers = is_new && member.joined;
        if (answers) answers = co_await slurmd_answers(node);
        if (answers)
          up.push_back(node.name);
        else
          (is_new && io::now() < patience ? names : others).push_back(node.name);
      }
      co_await controller_->update(std::move(up), idle);
      co_await controller_->update(std::move(others), undrain);
      if (!names.empty()) co_await io::sleep_for(40ms);
    }
  }

  Task<DrainRefusals> drain(Names workers) override {
    const std::vector<Node> nodes = co_await read(workers);
    // A dynamic node that is stopped while it boots may still register. It then finds itself drained.
    std::erase_if(workers, [&](const std::string& name) {
      return !marks_.is_dynamic(name) || std::ranges::find(nodes, name, &Node::name) != nodes.end();
    });
    const Names future{"State=FUTURE"};
    if (!workers.empty()) co_await controller_->create(workers, future);
    for (const auto& node : nodes) {
      const Gate gate = marks_.gate_of(node);
      // A drain would overwrite the reason that someone else gave. And Slurm may at any moment give a job to
      // a node that it has powered down.
      if (gate != Gate::none && gate != Gate::fenced && (!power_saving_ || is_powered(node)))
        workers.push_back(node.name);
    }
    const NodeUpdate drain{.state = "drain", .reason = marks_.draining()};
    co_await controller_->update(std::move(workers), drain);
    co_return DrainRefusals();
  }

  Task<> forget(Names gone) override {
    const std::vector<Node> nodes = co_await read(gone);
    Names ours;
    Names dynamic;
    for (const auto& node : nodes) {
      if (marks_.is_dynamic(node.name)) dynamic.push_back(node.name);
      if (power_saving_) {
        if (node.reason == marks_.draining()) ours.push_back(node.name);
      } else if (marks_.gate_of(node) != Gate::fenced) {
        ours.push_back(node.name);
      } else if (!marks_.is_rival(node)) {
        // Down, so that it takes no job the moment that someone undrains it.
        const NodeUpdate keep_reason{
            .state = "down", .reason = node.reason.empty() ? Marks::off : node.reason, .extra = ""};
        co_await controller_->update(Names(1, node.name), keep_reason);
      }
    }
    const NodeUpdate undrain{.state = "undrain"};
    if (power_saving_) co_return co_await controller_->update(ours, undrain);
    const NodeUpdate drain{.state = "drain", .reason = marks_.draining()};
    const NodeUpdate down{.state = "down", .reason = Marks::off, .extra = ""};
    co_await controller_->update(ours, drain);
    co_await controller_->update(ours, down);
    co_await controller_->remove(std::move(dynamic));
  }

  // Setting a node down kills its jobs, so it is drained and read again first.
  Task<> park(Names switched_off) override {
    static const Names steps{"drain", "down"};
    for (const auto& state : steps) {
      Names off;
      const std::vector<Node> nodes = co_await read(switched_off);
      for (const auto& node : nodes) {
        Member member = marks_.read(node);
        if (is_unexpected(member)) co_await confirm_up(node, &member);
        if (member.needs_parking) off.push_back(node.name);
      }
      const NodeUpdate update{.state = state, .reason = Marks::off};
      co_await controller_->update(std::move(off), update);
    }
  }

  Task<> repair(Names workers) override {
    const std::vector<Node> nodes = co_await read(std::move(workers));
    for (const auto& node : nodes) {
      NodeUpdate update{.address = marks_.address_on(node)};
      if (!update.address) update.extra = marks_.started();
      co_await controller_->update(Names(1, node.name), update);
    }
  }

  Task<pool::Findings> check() override {
    const Observation observation = co_await observe(pool::Question());
    activity_ = co_await controller_->activity();
    pool::Findings findings = check_configuration(configuration_, power_saving_, nodes_at_most(observation));
    findings.push_back(check_clock(activity_, io::moment().wall));
    for (const auto& notice : observation.notices)
      findings.push_back({notice.key == "missing" ? Level::error : Level::warning, notice.text});
    for (const auto& partition : partitions_) {
      if (contains(configuration_.partitions, partition)) continue;
      findings.push_back(
          {Level::error, fmt::format("Slurm has no partition '{}'{}", excerpt(partition),
                                     policy::suggestion(partition, configuration_.partitions))});
    }
    const auto ours = std::ranges::find_if(
        observation.members, [&](const Member& member) { return shapes_.contains(member.name); });
    if (ours != observation.members.end()) findings.push_back(co_await check_right_to_update(ours->name));
    co_return findings;
  }

  [[nodiscard]] Duration read_every() const override { return 5s; }

 private:
  [[nodiscard]] std::int64_t nodes_at_most(const Observation& observation) const {
    const auto fixed = std::ranges::count_if(observation.members, [&](const Member& member) {
      return observation.kinds[*member.kind].fixed_names;
    });
    return placeholders_.count() == 0 ? 0 : fixed + 2 * placeholders_.count();
  }

  // A node that was deleted from Slurm is left out.
  Task<std::vector<Node>> read(Names names) {
    try {
      co_return co_await controller_->nodes(names);
    } catch (const Silence&) {
      throw;
    } catch (const Failure& failure) {
      // scontrol names the missing one anywhere in its output, so a failure does not tell its cause.
      io::log("", {Level::debug, "retry", fmt::format("reading all nodes: {}", failure.what())});
    }
    std::vector<Node> nodes = co_await controller_->nodes(Names());
    std::erase_if(nodes, [&](const Node& node) { return !contains(names, node.name); });
    co_return nodes;
  }

  [[nodiscard]] Task<bool> slurmd_answers(const Node& node) const {
    return io::accepts_connections(node.address,
                                   node.port.empty() ? configuration_.get("SlurmdPort") : node.port, 1s);
  }

  // Slurm takes minutes to miss a node, so whether one that a list left out still lives is asked of its
  // slurmd.
  Task<> listen_for(Node node, Member* member) const {
    const bool answers = co_await slurmd_answers(node);
    if (answers) member->heard_at = io::now();
  }

  // A parked node that Slurm shows as up, although ebb has not started it.
  [[nodiscard]] bool is_unexpected(const Member& member) const {
    return !power_saving_ && member.gate == Gate::parked && member.joined && !member.marked && !member.busy;
  }

  // Slurm books the answer to a ping up to 10 s late, and so revives a node that was stopped in between.
  Task<> confirm_up(Node node, Member* member) const {
    member->joined = co_await slurmd_answers(node);
    member->needs_parking = !member->joined;
  }

  Task<pool::Finding> check_right_to_update(std::string name) {
    const std::vector<Node> nodes = co_await read(Names(1, name));
    const NodeUpdate unchanged{.weight = nodes.at(0).weight};
    try {
      co_await controller_->update(Names(1, name), unchanged);
    } catch (const Failure& failure) {
      co_return pool::Finding{
          Level::error, fmt::format("this account may not update nodes ({}); run ebb as SlurmUser, {}, or "
                                    "give its account AdminLevel=Administrator",
                                    failure.what(), configuration_.get("SlurmUser"))};
    }
    co_return pool::Finding{Level::info, "the controller answers, and this account may update nodes"};
  }

  std::shared_ptr<Controller> controller_;
  Names partitions_;
  bool power_saving_;
  bool dry_run_;
  Marks marks_;
  Placeholders placeholders_;
  NodeShapes shapes_;
  Configuration configuration_;
  Instant configured_at_ = long_ago;
  Activity activity_;
  QueueReader queue_reader_;
};

}  // namespace

std::shared_ptr<pool::Probe> SlurmRecipe::make(const pool::Context& context,
                                               std::shared_ptr<const policy::Pool> pool) const {
  return std::make_shared<SlurmProbe>(*this, context, *pool);
}

}  // namespace ebb::probes::slurm
