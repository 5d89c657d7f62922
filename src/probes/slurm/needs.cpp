#include "needs.hpp"

#include <algorithm>
#include <cmath>

#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/slurm/features.hpp"

namespace ebb::probes::slurm {
namespace {

int divide_up(std::int64_t amount, std::int64_t by) {
  return static_cast<int>(std::min<std::int64_t>((amount + by - 1) / by, 10'000'000));
}

std::string signature(const Job& job) {
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", join(job.partitions, ","), job.min_nodes,
                  job.max_nodes, job.cpus, job.tasks, job.cpus_per_task, job.min_cpus_per_node,
                  job.tasks_per_node, job.memory_per_cpu, job.memory_per_node, job.exclusive, job.features,
                  job.required_nodes, job.excluded_nodes, job.reservation);
  for (const Gres* gres : {&job.gres_per_node, &job.gres_per_task, &job.gres_per_job, &job.cpus_per_gres,
                           &job.mebibytes_per_gres}) {
    text += '\n';
    for (const auto& [name, count] : *gres) text += fmt::format("{}={} ", name, count);
  }
  return text;
}

// --cpus-per-gpu does not show in a waiting job's count of CPUs.
std::int64_t cpus_of(const Job& job) {
  Resources all{.named = job.gres_per_job};
  all.add({.named = job.gres_per_node}, job.min_nodes);
  all.add({.named = job.gres_per_task}, job.tasks);
  auto cpus = static_cast<double>(job.cpus);
  for (const auto& [name, each] : job.cpus_per_gres) cpus = std::max(cpus, each * all.amount(name));
  return static_cast<std::int64_t>(std::min(cpus, 1e9));
}

std::int64_t memory_for_gres(const Job& job, const Resources& share) {
  double mebibytes = 0;
  for (const auto& [name, each] : job.mebibytes_per_gres) mebibytes += each * share.amount(name);
  return static_cast<std::int64_t>(std::min(mebibytes, 1e9)) * mebibyte;
}

// Takes `workers` nodes' even share out of `rest`.
Part take_share(Part& rest, int workers, int most_each) {
  const bool last = workers >= rest.max_workers;
  const int each =
      last ? divide_up(rest.pieces, workers)
           : std::clamp(divide_up(rest.pieces, std::max(workers, rest.min_workers)), 1, most_each);
  const int pieces =
      std::max(workers, std::min(each * workers, rest.pieces - std::max(0, rest.min_workers - workers)));
  rest.pieces -= pieces;
  rest.min_workers = std::max(1, rest.min_workers - workers);
  if (rest.max_workers != unbounded) rest.max_workers = std::max(1, rest.max_workers - workers);
  return {0, pieces, workers, workers};
}

}  // namespace

const std::vector<Part>& NeedReader::parts_of(const Job& job) {
  std::string key = signature(job);
  const auto found = known_.find(key);
  return found != known_.end() ? found->second : known_.emplace(std::move(key), read(job)).first->second;
}

std::vector<Part> NeedReader::read(const Job& job) {
  const Constraint constraint(job.features);
  Need need;
  need.kinds = with_features(kinds_for(job), job.features);
  need.except = expand_hostlist(job.excluded_nodes);
  Part rest;
  size(job, need, rest);
  for (const Resources* asked : {&need.per_piece, &need.per_worker}) {
    for (const auto& [name, count] : asked->named) {
      const auto has_it = [&, &gres = name](const Kind& kind) { return kind.size.amount(gres) > 0; };
      if (std::ranges::none_of(observation_.kinds, has_it))
        throw Failure("no node has the GRES '{}'", excerpt(name));
    }
  }
  if (rest.pieces > 1 && !constraint.alternatives().empty())
    need.kinds = one_alternative(need, rest, constraint.alternatives());

  std::vector<Part> parts;
  for (const auto& name : expand_hostlist(job.required_nodes)) {
    Need pinned = need;
    pinned.only = {name};
    pinned.except.clear();
    const auto kind = cluster_.kind_of.find(name);
    for (std::size_t i = 0; i < pinned.kinds.size(); ++i) {
      if (kind == cluster_.kind_of.end() || i != kind->second) pinned.kinds[i] = false;
    }
    const Part share = take_share(rest, 1, std::max(1, most_per_node(pinned)));
    parts.push_back(add(std::move(pinned), share));
  }
  if (parts.empty()) {
    for (const auto& count : constraint.counts()) {
      Need counted = need;
      counted.kinds = with_features(need.kinds, count.expression);
      const Part share = take_share(rest, count.nodes, std::max(1, most_per_node(counted)));
      parts.push_back(add(std::move(counted), share));
    }
  }
  if (rest.pieces > 0) parts.push_back(add(std::move(need), rest));
  return parts;
}

// A piece is a task, or as many tasks as must share a node.
void NeedReader::size(const Job& job, Need& need, Part& part) const {
  const std::int64_t cpus = cpus_of(job);
  const std::int64_t cpus_per_piece = std::max(job.cpus_per_task, job.min_cpus_per_node);
  part = {0, std::max(job.min_nodes, divide_up(cpus, cpus_per_piece)), job.min_nodes, job.max_nodes};
  need.per_piece = {cpus_per_piece * one_core, job.memory_per_cpu * cpus_per_piece};
  need.per_piece.add({.named = job.gres_per_task}, static_cast<int>(cpus_per_piece / job.cpus_per_task));
  need.per_worker = {0, job.memory_per_node, job.gres_per_node};
  if (job.tasks_per_node > 0) part.min_workers = part.max_workers = part.pieces;

  // GPUs asked for by the job may lie anywhere, so each becomes a piece with its share of the rest.
  double gres = 0;
  for (const auto& [name, count] : job.gres_per_job) gres = std::clamp(count, gres, 1e6);
  if (gres > 0) {
    const int pieces = std::max(job.min_nodes, static_cast<int>(gres));
    need.per_piece.millicores = std::max<std::int64_t>(1, need.per_piece.millicores * part.pieces / pieces);
    need.per_piece.memory = need.per_piece.memory / pieces * part.pieces;
    for (const auto& [name, count] : job.gres_per_job)
      need.per_piece.named[name] += std::ceil(count / pieces);
    part.pieces = pieces;
  }
  // Beside --mem-per-gpu, Slurm still shows its default for each CPU, which does not apply.
  const bool by_gres = !job.mebibytes_per_gres.empty();
  if (by_gres) {
    need.per_piece.memory = memory_for_gres(job, need.per_piece);
    need.per_worker.memory = memory_for_gres(job, need.per_worker);
  }

  const auto whole_nodes = [&](const std::string& name) {
    return contains(cluster_.configuration->exclusive_partitions, name);
  };
  const bool all_memory =
      !by_gres && job.memory_per_cpu == 0 && job.memory_per_node == 0 && allocates("MEMORY");
  need.exclusive = job.exclusive || all_memory || std::ranges::all_of(job.partitions, whole_nodes) ||
                   cluster_.configuration->get("SelectType") == "select/linear";
  account_for_memory(need);

  // Slurm's guess at the number of nodes is a bound only while some node is large enough for it.
  if (part.max_workers != unbounded && std::int64_t{most_per_node(need)} * part.max_workers < part.pieces &&
      job.min_nodes == 1)
    part.max_workers = unbounded;
  if (part.max_workers > 1 && part.pieces > 1) return;
  need.per_worker.add(need.per_piece, part.pieces);
  need.per_piece = std::exchange(need.per_worker, {});
  part = {0, 1, 1, 1};
  if (!allocates("CORE")) return;
  int threads = unbounded;
  for (std::size_t i = 0; i < need.kinds.size(); ++i) {
    if (need.kinds[i]) threads = std::min(threads, cluster_.traits[i].threads_per_core);
  }
  if (threads != unbounded)
    need.per_piece.millicores =
        divide_up(need.per_piece.millicores, threads * one_core) * (threads * one_core);
}

// Where Slurm does not count memory, a job only needs a node that has that much.
void NeedReader::account_for_memory(Need& need) const {
  if (allocates("MEMORY")) return;
  const auto least = std::exchange(need.per_worker.memory, 0) + std::exchange(need.per_piece.memory, 0);
  for (std::size_t i = 0; i < need.kinds.size(); ++i) {
    if (observation_.kinds[i].size.memory < least) need.kinds[i] = false;
  }
}

bool NeedReader::allocates(std::string_view resource) const {
  return contains(lower(cluster_.configuration->get("SelectTypeParameters")), lower(resource));
}

std::vector<bool> NeedReader::kinds_for(const Job& job) const {
  std::vector<bool> kinds;
  for (const auto& traits : cluster_.traits) {
    kinds.push_back(traits.reservation == job.reservation &&
                    std::ranges::any_of(job.partitions, [&](const std::string& name) {
                      return contains(traits.partitions, name) && contains(cluster_.partitions, name);
                    }));
  }
  return kinds;
}

std::vector<bool> NeedReader::with_features(std::vector<bool> kinds, std::string_view expression) const {
  const Constraint constraint(expression);
  for (std::size_t i = 0; i < kinds.size(); ++i)
    kinds[i] = kinds[i] && constraint.allows(cluster_.traits[i].features);
  return kinds;
}

// The first that has enough nodes.
std::vector<bool> NeedReader::one_alternative(const Need& need, const Part& part,
                                              const Names& alternatives) const {
  for (const auto& alternative : alternatives) {
    Need narrowed = need;
    narrowed.kinds = with_features(need.kinds, alternative);
    const auto nodes = std::ranges::count_if(
        cluster_.kind_of, [&](const auto& node) { return bool(narrowed.kinds[node.second]); });
    if (nodes >= part.min_workers &&
        std::min<std::int64_t>(nodes, part.max_workers) * most_per_node(narrowed) >= part.pieces) {
      return narrowed.kinds;
    }
  }
  return std::vector<bool>(need.kinds.size());
}

int NeedReader::most_per_node(const Need& need) const {
  int most = 0;
  for (std::size_t i = 0; i < need.kinds.size(); ++i) {
    if (need.kinds[i]) most = std::max(most, need.pieces_in(observation_.kinds[i].size));
  }
  return most;
}

Part NeedReader::add(Need need, Part part) {
  part.need = observation_.needs.size();
  observation_.needs.push_back(std::move(need));
  return part;
}

}  // namespace ebb::probes::slurm
