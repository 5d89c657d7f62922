#include "ebb/cost/tally.hpp"

#include <algorithm>
#include <future>

namespace ebb::cost {

void Row::add(const Row& other) {
  busy += other.busy;
  idle += other.idle;
  boot += other.boot;
  seconds += other.seconds;
  final = final && other.final;
  estimated = estimated || other.estimated;
}

Row& Tally::row(std::string_view key) {
  if (key.empty()) key = "(none)";
  if (last_ != nullptr && last_->key == key) return *last_;
  const auto hash = std::hash<std::string_view>()(key);
  const auto found = index_.find({hash, key});
  if (found != index_.end()) return *(last_ = found->second);
  last_ = &rows_.storage.front()->emplace_back(Row{std::string(key)});
  index_.emplace(Key{hash, last_->key}, last_);
  return *last_;
}

Row& Tally::row_of(const Life& life, Millis time) {
  switch (query_.by) {
    case Grouping::shape:
      return row(life.shape);
    case Grouping::worker:
      return row(life.name);
    case Grouping::space:
      return row(life.space);
    case Grouping::day:
      return row(days_.upper_bound(time)->second.second);
    default:
      return row(life.pool);
  }
}

Row& Tally::row_of(const Run& run) {
  if (query_.by == Grouping::job) return row(run.job);
  return row(query_.by == Grouping::user ? run.user : run.account);
}

// Cuts the life into slices, in each of which the phase, the jobs and the day stay the same.
void Tally::add(const Life& life, const History& prices) {
  const auto billed =
      std::ranges::find_if(life.spans, [](const Life::Span& span) { return span.phase != Phase::queued; });
  if (billed == life.spans.end()) return;
  const Millis ended = life.ended == open_ended ? query_.now : life.ended;
  const Millis from = std::max(billed->began, query_.since);
  const Millis to = std::min(life.ended == open_ended ? ended : std::max(ended, billed->began + life.minimum),
                             query_.until);
  if (from >= to) return;

  edges_ = {from, ended, to};
  for (const auto& span : life.spans) edges_.push_back(span.began);
  for (const auto& run : life.runs) edges_.insert(edges_.end(), {run.began, run.ended.value_or(ended)});
  for (Millis time = from; query_.by == Grouping::day && time < to; edges_.push_back(time)) {
    auto day = days_.upper_bound(time);
    if (day == days_.end() || day->second.first > time) {
      day = days_
                .emplace(calendar_.start_of_day(time, 1),
                         std::pair(calendar_.start_of_day(time), calendar_.day_of(time)))
                .first;
    }
    time = day->first;
  }
  std::ranges::sort(edges_);

  running_.clear();
  auto span = billed;
  auto next_run = life.runs.begin();
  Millis time = from;
  for (const Millis edge : edges_) {
    if (edge <= time || edge > to) continue;
    while (std::next(span) != life.spans.end() && std::next(span)->began <= time) ++span;
    for (; next_run != life.runs.end() && next_run->began <= time; ++next_run) running_.push_back(&*next_run);
    std::erase_if(running_,
                  [&](const Run* run) { return std::min(run->ended.value_or(ended), ended) <= time; });
    if (span->phase != Phase::queued)
      add_slice(life, prices, time, edge, time < ended ? span->phase : Phase::idle);
    time = edge;
  }
  // Slurm counts in seconds, so a job may have taken none.
  for (const auto& run : life.runs) {
    if (query_.by == Grouping::job && run.ended == run.began && run.began + 1000 > from && run.began < to)
      row_of(run);
  }
}

void Tally::add_slice(const Life& life, const History& prices, Millis from, Millis to, Phase phase) {
  const bool by_work =
      query_.by == Grouping::job || query_.by == Grouping::user || query_.by == Grouping::account;
  const bool ended = life.ended != open_ended;
  const double seconds = static_cast<double>(to - from) / 1000;
  const Money whole = prices.cost(from, to);

  // One job may take most of the cores and another most of the memory, but together they pay for one node.
  std::int64_t shares = 0;
  for (const Run* run : running_) shares += run->share;
  const std::int64_t divisor = std::max(shares, whole_share);
  Money left = whole;
  for (const Run* run : running_) {
    const Money paid = run->share == divisor ? whole : whole * run->share / divisor;
    left -= paid;
    Row& payer = by_work ? row_of(*run) : row_of(life, from);
    payer.add({{},
               paid,
               0,
               0,
               by_work ? seconds : 0,
               ended || (by_work && run->ended),
               run->estimated || (life.estimated && run->ended.value_or(open_ended) >= life.ended)});
  }

  // Where jobs are known, only they count as busy.
  if (phase == Phase::busy && !life.runs.empty()) phase = Phase::idle;
  Row rest{{}, 0, 0, 0, seconds, ended, life.estimated};
  if (phase == Phase::busy)
    rest.busy = left;
  else
    (phase == Phase::boot ? rest.boot : rest.idle) = left;
  if (!by_work) {
    row_of(life, from).add(rest);
  } else if (phase == Phase::busy) {
    row(query_.by == Grouping::job ? std::string_view(life.pool) : "").add(rest);
  } else if (shares < whole_share || left > 0) {
    rest.seconds *= static_cast<double>(divisor - shares) / whole_share;
    row(phase == Phase::boot ? "(boot)" : "(idle)").add(rest);
  }
}

void Tally::add(Tally&& other) {
  for (const auto& [key, theirs] : other.index_) {
    const auto found = index_.find(key);
    if (found == index_.end()) continue;
    found->second->add(*theirs);
    theirs->key.clear();
  }
  rows_.storage.push_back(std::move(other.rows_.storage.front()));
}

Rows Tally::rows() && {
  std::vector<std::pair<double, const Row*>> ranked;
  for (const auto& part : rows_.storage) {
    for (const auto& each : *part) {
      if (!each.key.empty()) ranked.emplace_back(-static_cast<double>(each.cost()), &each);
    }
  }
  if (query_.by == Grouping::day) {
    std::ranges::sort(ranked, {}, [](const auto& entry) -> const std::string& { return entry.second->key; });
  } else {
    const auto dearer = [](const auto& one, const auto& other) { return one.first < other.first; };
    const auto middle = ranked.begin() + std::ssize(ranked) / 2;
    auto first_half =
        std::async(std::launch::async, [&] { std::stable_sort(ranked.begin(), middle, dearer); });
    std::stable_sort(middle, ranked.end(), dearer);
    first_half.get();
    std::ranges::inplace_merge(ranked, middle, dearer);
  }
  for (const auto& entry : ranked) rows_.order.push_back(entry.second);
  return std::move(rows_);
}

}  // namespace ebb::cost
