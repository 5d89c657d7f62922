#include "launch.hpp"

#include <ranges>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

#include "ebb/io/base64.hpp"
#include "tags.hpp"

namespace ebb::ec2 {
namespace {

using Outcome = StartResult::Outcome;

// As AWS advises, for quicker launches.
constexpr std::size_t largest_request = 100;
constexpr Duration shortage_lasts = 3min;
constexpr Duration longest_doubt = 2min;

// User data is a script, and the scheduler's address is the scheduler's word.
std::string user_data_for(const Recipe& recipe, const runtime::Context& context,
                          const runtime::Batch& batch) {
  policy::Variables values = runtime::placeholders(context, batch);
  values["names"] = join(batch.names, " ");
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_.,:/[]").contains(static_cast<char>(letter));
  };
  Names texts = batch.names;
  texts.push_back(batch.scheduler);
  for (const auto& text : texts) {
    if (!std::ranges::all_of(text, is_plain))
      throw Failure("'{}' is not safe to put into user data", excerpt(text));
  }
  return policy::expand(recipe.user_data, values);
}

void add_tags(Query& query, int number, const char* resource, const Tags& tags) {
  query[fmt::format("TagSpecification.{}.ResourceType", number)] = resource;
  for (const auto& [index, tag] : std::views::enumerate(tags)) {
    const std::string name = fmt::format("TagSpecification.{}.Tag.{}", number, index + 1);
    query.insert({{name + ".Key", tag.first}, {name + ".Value", tag.second}});
  }
}

}  // namespace

Query launch_query(const Recipe& recipe, const runtime::Context& context, const runtime::Batch& batch,
                   const Choice& choice) {
  const bool is_id = recipe.launch_template.starts_with("lt-");
  Query query{{is_id ? "LaunchTemplate.LaunchTemplateId" : "LaunchTemplate.LaunchTemplateName",
               recipe.launch_template},
              {"LaunchTemplate.Version", recipe.template_version},
              {"InstanceType", choice.type},
              {"SubnetId", choice.subnet},
              {"UserData", io::to_base64(user_data_for(recipe, context, batch))},
              {"InstanceInitiatedShutdownBehavior", "terminate"}};
  std::erase_if(query, [](const auto& entry) { return entry.second.empty(); });
  // A persistent request would replace the instance that ebb ends.
  if (choice.is_spot) {
    query.insert({{"InstanceMarketOptions.MarketType", "spot"},
                  {"InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"},
                  {"InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate"}});
  }
  Tags tags = recipe.tags;
  tags.insert({pool_tag, context.owner + "/" + context.pool});
  add_tags(query, 2, "volume", tags);
  tags.merge(tags_naming(batch.names));
  tags.insert({version_tag, batch.shape->version});
  if (tags.size() > most_tags)
    throw Failure("the names of {} instances do not fit into the tags of one request", batch.names.size());
  add_tags(query, 1, "instance", tags);
  return query;
}

Task<std::vector<StartResult>> Launcher::run() {
  site_.inventory.retire(batch_.names);
  site_.awaited.insert_range(batch_.names);
  std::vector<Task<>> starts;
  for (auto& part : parts()) starts.push_back(start(std::move(part)));
  co_await io::all(std::move(starts));
  std::vector<StartResult> results;
  for (const auto& name : batch_.names) {
    site_.awaited.erase(name);
    results.push_back(std::move(results_.at(name)));
  }
  co_return results;
}

std::vector<Launcher::Part> Launcher::parts() const {
  std::set left(batch_.names.begin(), batch_.names.end());
  std::vector<Part> parts;
  for (const Names& job : batch_.together) {
    Part part{{}, &job};
    for (const auto& node : job) {
      if (left.erase(node) > 0) part.workers.push_back(node);
    }
    if (!part.workers.empty()) parts.push_back(std::move(part));
  }
  // User data may hold the names, and the other placeholders take a little more room than their braces.
  const auto room = longest_user_data - 256 - std::ssize(recipe_.user_data);
  const auto longest_name = std::ssize(std::ranges::max(batch_.names, {}, &std::string::size));
  for (const auto workers :
       left | std::views::chunk(std::clamp<std::ptrdiff_t>(room / (longest_name + 1), 1, largest_request)))
    parts.push_back({workers | std::ranges::to<Names>()});
  return parts;
}

// What has lately had no capacity comes last.
std::vector<Choice> Launcher::choices_for(const Part& part) const {
  std::vector<Choice> choices = recipe_.choices;
  if (part.job != nullptr) {
    const auto instances = site_.inventory.current();
    std::set<std::string> subnets;
    for (const auto& node : *part.job) {
      if (instances.contains(node) && instances.at(node)->exists())
        subnets.insert(instances.at(node)->instance.subnet);
    }
    const auto is_beside_them = [&](const Choice& choice) { return subnets.contains(choice.subnet); };
    if (std::ranges::any_of(choices, is_beside_them)) std::erase_if(choices, std::not_fn(is_beside_them));
  }
  std::ranges::stable_partition(choices, [&](const Choice& choice) {
    const Site::Shortage& shortage = site_.shortages[choice];
    return io::now() >= shortage.until || (part.job != nullptr ? part.workers.size() : 1) < shortage.count;
  });
  return choices;
}

Task<> Launcher::start(Part part) {
  io::Slots::Slot turn;
  if (part.job != nullptr) turn = co_await site_.placing_a_job.wait();
  std::string problem;
  std::string shortage;  // outranks a choice that is merely invalid, as a zone outside the placement group is
  for (const auto& choice : choices_for(part)) {
    try {
      if (!problem.empty())
        io::log(context_.pool,
                {Level::info, "fall_back", fmt::format("{}; trying {}", problem, choice.describe()),
                 batch_.shape->name, part.workers});
      while (!part.workers.empty()) co_await request(&part, choice);
      co_return;
    } catch (const Refusal& refusal) {
      const bool is_shortage = refusal.is_lack_of_capacity();
      problem = fmt::format("{} {} ({})", is_shortage ? "no capacity for" : "EC2 refuses", choice.describe(),
                            refusal.what());
      if (is_shortage)
        site_.shortages[choice] = {io::now() + shortage_lasts, part.job != nullptr ? part.workers.size() : 1};
      if (is_shortage) shortage = problem;
      if (refusal.is_throttling()) co_return fail(part.workers, Outcome::throttled, "throttled: " + problem);
      if (refusal.blames_credentials()) co_return fail(part.workers, Outcome::failed, problem);
    } catch (const std::exception& error) {
      co_return fail(part.workers, Outcome::failed, error.what());
    }
  }
  fail(part.workers, shortage.empty() ? Outcome::failed : Outcome::no_capacity,
       shortage.empty() ? problem : shortage);
}

Task<> Launcher::request(Part* part, Choice choice) {
  Names& workers = part->workers;
  const auto unwanted = std::ranges::stable_partition(
      workers, [&](const std::string& name) { return site_.awaited.contains(name); });
  fail(Names(unwanted.begin(), unwanted.end()), Outcome::failed, "its start was called off");
  workers.erase(unwanted.begin(), unwanted.end());
  if (workers.empty()) co_return;

  Query query =
      launch_query(recipe_, context_, {workers, batch_.shape, batch_.size, batch_.scheduler}, choice);
  query["MaxCount"] = std::to_string(workers.size());
  query["MinCount"] = part->job != nullptr ? query["MaxCount"] : "1";
  query["ClientToken"] = to_string(boost::uuids::random_generator()());
  if (part->job != nullptr && !recipe_.placement_group.empty())
    query["Placement.GroupName"] = recipe_.placement_group;
  const std::vector<Instance> instances = co_await send_until_answered(std::move(query), workers);
  for (const auto& instance : instances) {
    const std::string& name = workers.at(static_cast<std::size_t>(instance.launch_index));
    results_[name] = {.name = name, .address = instance.address};
    site_.inventory.add_launched(instance, name, batch_.shape->version);
  }
  std::erase_if(workers, [&](const std::string& name) { return results_.contains(name); });
}

// The same token makes EC2 repeat its first answer, if it has given one.
Task<std::vector<Instance>> Launcher::send_until_answered(Query query, Names workers) {
  co_await site_.client.describe();  // without credentials, nothing is in doubt
  const Instant deadline = io::now() + std::min(longest_doubt, batch_.shape->scale_up.boot_timeout / 2);
  const auto is_wanted = [&](const std::string& name) { return site_.awaited.contains(name); };
  std::string problem;
  for (Duration pause = 250ms;
       problem.empty() || (io::now() < deadline && std::ranges::any_of(workers, is_wanted));
       pause = std::min<Duration>(2 * pause, 4s)) {
    try {
      co_return read_launched(co_await site_.client.call("RunInstances", query));
    } catch (const Refusal& refusal) {
      if (problem.empty() || refusal.is_lack_of_capacity()) throw;
      problem = refusal.what();
    } catch (const Failure& failure) {
      problem = failure.what();
    }
    co_await io::sleep_for(pause);
  }
  site_.in_doubt.insert_range(workers);
  throw Failure("EC2 has not said whether it started the instances: {}", problem);
}

void Launcher::fail(const Names& workers, Outcome outcome, const std::string& problem) {
  for (const auto& name : workers)
    results_[name] = {
        .name = name, .outcome = outcome, .problem = problem, .costs = site_.in_doubt.contains(name)};
}

}  // namespace ebb::ec2
