#include "ebb/daemon/connect_check.hpp"

#include "ebb/daemon/state_dir.hpp"
#include "ebb/runtime/discovery.hpp"
#include "ebb/runtime/probe.hpp"
#include "ebb/runtime/scaler.hpp"
#include "ebb/store/store.hpp"

namespace ebb::daemon {
namespace {

using io::Task;

Task<> gather(std::string part, Task<runtime::Findings> check, runtime::Findings* findings) {
  runtime::Findings found;
  try {
    found = co_await std::move(check);
  } catch (const std::exception& error) {
    found.push_back({Level::error, error.what()});
  }
  for (const auto& finding : found)
    findings->push_back({finding.level, fmt::format("{}: {}", part, finding.text)});
}

Task<> check_pool(std::shared_ptr<const policy::Pool> pool, runtime::Context context,
                  runtime::Findings* findings) {
  if (pool->discovers) {
    co_await gather("discover",
                    dynamic_cast<const runtime::DiscoveryRecipe&>(*pool->probe).check(context, pool),
                    findings);
    co_return;
  }
  try {
    pool = co_await runtime::with_sizes(context, pool);
  } catch (const Failure& failure) {
    findings->push_back({Level::error, fmt::format("scaler: {}", failure.what())});
    co_return;
  }
  const auto probe = runtime::make_probe(context, pool);
  co_await gather("probe", probe->check(), findings);
  for (std::size_t i = 0; i < pool->scalers.size(); ++i) {
    auto batches = runtime::samples(context, pool, i);
    const auto scaler = runtime::make_scaler(context, *pool->scalers[i]);
    if (!batches.empty()) co_await gather("scaler", scaler->check(std::move(batches)), findings);
  }
}

Task<> release_pool(std::shared_ptr<const policy::Pool> pool, runtime::Context context) {
  pool = co_await runtime::with_sizes(context, pool);
  const auto probe = runtime::make_probe(context, pool);
  co_await probe->keep_up(Verb::release, Names());
  try {
    const std::string lease = co_await probe->read_lease();
    if (!lease.empty()) co_await probe->write_lease("");
  } catch (const Failure&) {
    co_return;  // it went with its node, and would only delay the next daemon
  }
}

}  // namespace

void release_all(const policy::Policy& policy) {
  std::string owner = policy.name.value_or("");
  if (owner.empty())
    owner = store::Store(store::copy_database(policy.state_dir / store::database_name))
                .setting(owner_key)
                .value_or("");
  if (owner.empty()) owner = default_owner();
  std::vector<Task<>> calls;
  for (const auto& pool : policy.pools) {
    const runtime::Context context{owner, pool->name, policy.state_dir, pool->file.parent_path()};
    if (pool->probe->picks_nodes) calls.push_back(release_pool(pool, context));
    if (pool->discovers) {
      calls.push_back(dynamic_cast<const runtime::DiscoveryRecipe&>(*pool->probe).release(context));
      continue;
    }
    for (const auto& scaler : pool->scalers)
      calls.push_back(dynamic_cast<const runtime::ScalerRecipe&>(*scaler).release(context));
  }
  io::run_to_end(io::all(std::move(calls)));
}

std::map<std::string, runtime::Findings> check_connections(const policy::Policy& policy) {
  const std::string owner = policy.name ? *policy.name : default_owner();
  std::map<std::string, runtime::Findings> findings;
  std::vector<Task<>> checks;
  Names listed;
  for (const auto& pool : policy.pools) {
    for (const auto& shape : pool->shapes)
      listed.insert(listed.end(), shape.nodes.begin(), shape.nodes.end());
  }
  for (const auto& pool : policy.pools) {
    runtime::Context context{owner, pool->name, policy.state_dir, pool->file.parent_path()};
    context.listed_nodes = listed;
    checks.push_back(check_pool(pool, std::move(context), &findings[pool->name]));
  }
  io::run_to_end(io::all(std::move(checks)));
  return findings;
}

}  // namespace ebb::daemon
