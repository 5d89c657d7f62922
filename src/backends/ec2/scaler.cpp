#include <ranges>

#include "check.hpp"
#include "ebb/cost/calendar.hpp"
#include "launch.hpp"

namespace ebb::ec2 {
namespace {

using runtime::Batch;

// How long an instance may take to be listed, which matters only where its id is not known.
constexpr Duration usual_lag = 15s;
constexpr Duration spot_notice = 2min;
constexpr int lists_between_prices = 30;
// The kernel keeps the rest, and Slurm rejects a node that has less than it was told.
constexpr int usable_percent_of_memory = 95;

Site& site_for(const Recipe& recipe, const runtime::Context& context) {
  static std::map<std::string, Site> sites;
  return sites.try_emplace(join({recipe.identity, context.owner, context.pool}, "\n"), recipe.access, context)
      .first->second;
}

class Ec2Scaler : public runtime::Scaler {
 public:
  Ec2Scaler(Recipe recipe, runtime::Context context)
      : recipe_(std::move(recipe)), context_(std::move(context)), site_(site_for(recipe_, context_)) {}

  Task<std::vector<StartResult>> start(Batch batch) override {
    Launcher launcher(recipe_, context_, site_, std::move(batch));
    auto results = co_await launcher.run();
    context_.changed();  // a list brings their prices
    co_return results;
  }

  // The earlier daemon's request may have been carried out, and not be listed yet.
  Task<std::vector<StartResult>> resume_start(Batch batch) override {
    auto results = runtime::same_result(batch.names, StartResult::Outcome::unknown);
    site_.awaited.insert_range(batch.names);
    const auto is_open = [&](const StartResult& result) {
      return result.outcome == StartResult::Outcome::unknown && site_.awaited.contains(result.name);
    };
    for (const Instant deadline = io::now() + usual_lag;;) {
      try {
        co_await site_.inventory.refresh(io::now() - 1s);
      } catch (const Failure& failure) {
        io::log(context_.pool, {Level::debug, "retry", failure.what()});
      }
      const auto instances = site_.inventory.current();
      for (auto& result : results) {
        const auto found = instances.find(result.name);
        if (found != instances.end() && found->second->exists())
          result = {.name = result.name, .address = found->second->instance.address};
      }
      if (io::now() >= deadline || std::ranges::none_of(results, is_open)) break;
      co_await io::sleep_for(1s);
    }
    for (const auto& name : batch.names) site_.awaited.erase(name);
    co_return results;
  }

  Task<> abandon_start(Names workers) override {
    for (const auto& name : workers) site_.awaited.erase(name);
    co_return;
  }

  // An instance that is shutting down costs nothing, and cannot come back.
  Task<> stop(Batch batch) override {
    const auto known = site_.inventory.current();
    const auto is_known = [&](const std::string& name) {
      return known.contains(name) && !site_.in_doubt.contains(name);
    };
    if (!std::ranges::all_of(batch.names, is_known)) co_await site_.inventory.refresh(io::now());
    const auto workers = site_.inventory.workers_by_id(batch.names);
    const auto refusals =
        co_await site_.inventory.terminate(workers | std::views::keys | std::ranges::to<Names>());
    Names left;
    Names reasons;
    for (const auto& [id, refusal] : refusals) {
      left.push_back(workers.at(id));
      if (!contains(reasons, refusal)) reasons.push_back(refusal);
    }
    for (const auto& name : batch.names) site_.in_doubt.erase(name);
    site_.inventory.retire(batch.names);
    if (!left.empty()) throw runtime::PartlyStopped(std::move(left), excerpt(join(reasons, "; "), 600));
  }

  Task<std::vector<Listed>> list() override {
    // The scalers of a pool's shapes ask at the same time.
    const Instant since = io::now() - std::min<Duration>(1s, recipe_.list_every.value() / 2);
    co_await site_.inventory.refresh(since);
    co_await read_spot_market(since);
    std::vector<Listed> listing;
    for (const auto& [worker, known] : site_.inventory.current()) listing.push_back(entry_for(*known));
    if (!listing.empty()) listing.front().is_unprotected = !site_.inventory.strays().empty();
    co_return listing;
  }

  [[nodiscard]] std::vector<Tariff> tariffs() const override { return site_.prices.all(); }

  Task<> protect() override {
    const auto refusals = co_await site_.inventory.terminate(site_.inventory.strays());
    if (!refusals.empty()) throw Failure("{}", refusals.begin()->second);
  }

  // What each of the types has.
  Task<runtime::WorkerSize> size() override {
    Query query;
    add_list(query, "InstanceType", recipe_.instance_types);
    const auto sizes = co_await site_.client.all_pages("DescribeInstanceTypes", std::move(query), read_sizes);
    runtime::WorkerSize least{
        {std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::int64_t>::max()}, unbounded};
    for (const auto& type : recipe_.instance_types) {
      const auto its = std::ranges::find(sizes, type, &Size::type);
      if (its == sizes.end()) throw Failure("EC2 has no instance type {} there", excerpt(type));
      least.resources.millicores = std::min(least.resources.millicores, its->resources.millicores);
      least.resources.memory =
          std::min(least.resources.memory,
                   its->resources.memory / mebibyte * usable_percent_of_memory / 100 * mebibyte);
      least.gpus = std::min(least.gpus, its->gpus);
    }
    co_return least;
  }

  Task<runtime::Findings> check(std::vector<Batch> samples) override {
    return check_rights(recipe_, context_, &site_, std::move(samples));
  }

  [[nodiscard]] std::size_t batch_size(Verb /*verb*/) const override { return unbounded; }

 private:
  // Without these, instances can still be started and stopped.
  Task<> read_spot_market(Instant since) {
    const io::Slots::Slot turn = co_await site_.reading_spot.wait();
    std::string problem;
    try {
      if (site_.spot_read_at < since) {
        site_.spot_read_at = io::now();
        co_await site_.inventory.read_warnings();
      }
    } catch (const Failure& failure) {
      problem = fmt::format("cannot read the warnings to spot instances: {}", failure.what());
    }
    try {
      co_await site_.prices.follow(&site_.client, &site_.inventory,
                                   lists_between_prices * recipe_.list_every.value());
    } catch (const Failure& failure) {
      problem = fmt::format("cannot read the spot prices: {}", failure.what());
    }
    if (problem.empty())
      site_.spot_fault.clear("the spot market can be read again");
    else
      site_.spot_fault.raise(problem);
  }

  [[nodiscard]] Listed entry_for(const Inventory::Known& known) const {
    const Instance& instance = known.instance;
    Listed entry{.name = known.worker, .version = known.version, .tariff = site_.prices.tariff_of(instance)};
    entry.remark =
        excerpt(fmt::format("{} is {} in {}", instance.id,
                            Choice{!instance.product.empty(), instance.type, ""}.describe(), instance.zone));
    if (known.warned_at) {
      entry.must_leave = "EC2 is taking its spot instance back";
      entry.leave_by = io::moment().instant_of(WallTime(*known.warned_at * 1ms)) + spot_notice;
    }
    if (instance.state == Instance::State::stopped && !known.was_alive) {
      entry.must_leave = "its instance has been stopped";  // its disk still costs, so it must be adopted
    } else if (instance.state != Instance::State::alive) {
      entry.ended = true;
      entry.is_present_machine = known.was_alive;
      entry.problem = fmt::format("EC2 has ended its instance{}",
                                  instance.why_ended.empty() ? "" : " (" + excerpt(instance.why_ended) + ")");
    }
    return entry;
  }

  Recipe recipe_;
  runtime::Context context_;
  Site& site_;
};

}  // namespace

std::shared_ptr<runtime::Scaler> Recipe::make(const runtime::Context& context) const {
  return std::make_shared<Ec2Scaler>(*this, context);
}

}  // namespace ebb::ec2
