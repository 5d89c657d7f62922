#include "check.hpp"

#include <algorithm>

#include "launch.hpp"

namespace ebb::ec2 {
namespace {

// Nothing if it would succeed.
Task<std::optional<Refusal>> dry_run(Client* client, std::string action, Query query) {
  query["DryRun"] = "true";
  try {
    co_await client->call(action, std::move(query));
  } catch (const Refusal& refusal) {
    co_return refusal.code == "DryRunOperation" ? std::nullopt : std::optional(refusal);
  }
  co_return std::nullopt;
}

Task<runtime::Finding> try_termination(Site* site) {
  const auto& known = site->inventory.all();
  const auto real = std::ranges::find_if(known, [](const auto& entry) { return entry.second.exists(); });
  Query query{{"InstanceId.1", real != known.end() ? real->first : "i-0123456789abcdef0"}};
  const auto refusal = co_await dry_run(&site->client, "TerminateInstances", std::move(query));
  if (!refusal) co_return runtime::Finding{Level::info, "instances may be terminated"};
  if (real != known.end())
    co_return runtime::Finding{Level::error,
                               fmt::format("TerminateInstances is refused: {}", refusal->what())};
  co_return runtime::Finding{
      Level::warning,
      fmt::format("TerminateInstances cannot be tried until the pool has an instance ({}); check again then",
                  excerpt(refusal->code))};
}

}  // namespace

Task<runtime::Findings> check_rights(Recipe recipe, runtime::Context context, Site* site,
                                     std::vector<runtime::Batch> samples) {
  const std::string place = co_await site->client.describe();
  co_await site->inventory.refresh(io::now());
  runtime::Findings findings{{Level::info, "EC2 answers in " + place}};
  Names reads;
  if (std::ranges::any_of(recipe.choices, &Choice::is_spot))
    reads = {"DescribeSpotInstanceRequests", "DescribeSpotPriceHistory"};
  for (const auto& action : reads) {
    const auto refusal = co_await dry_run(&site->client, action, Query());
    if (refusal)
      findings.push_back({Level::error, fmt::format("{} is refused: {}", action, refusal->what())});
  }
  findings.push_back(co_await try_termination(site));
  for (const auto& sample : samples) {
    std::size_t accepted = 0;
    for (const auto& choice : recipe.choices) {
      Query query = launch_query(recipe, context, sample, choice);
      query.insert({{"MinCount", "1"}, {"MaxCount", "1"}});
      const auto refusal = co_await dry_run(&site->client, "RunInstances", std::move(query));
      if (!refusal)
        ++accepted;
      else
        findings.push_back(
            {refusal->is_lack_of_capacity() ? Level::warning : Level::error,
             fmt::format("RunInstances is refused for {}: {}", choice.describe(), refusal->what())});
    }
    findings.push_back(
        {Level::info, fmt::format("EC2 accepts {} of the {} to start shape {}", accepted,
                                  counted(std::ssize(recipe.choices), "way"), sample.shape->name)});
  }
  co_return findings;
}

}  // namespace ebb::ec2
