#include "ebb/cost/tally.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <ranges>

#include "ebb/model/failure.hpp"
#include "ebb/model/naming.hpp"

namespace ebb::cost {

namespace {

constexpr std::array of_work{Grouping::job, Grouping::user, Grouping::account};

bool passes(Grouping grouping, std::string_view part, std::string_view wanted) {
  return part == wanted || (grouping == Grouping::pool && entry_of(part) == wanted);
}

// A running total of shares, so that they add up exactly.
class Portions {
 public:
  Portions(Row whole, Money weights) : whole_(std::move(whole)), weights_(weights) {}

  Row take(Money weight) {
    const long double before = static_cast<long double>(taken_) / static_cast<long double>(weights_);
    taken_ += weight;
    const long double after = static_cast<long double>(taken_) / static_cast<long double>(weights_);
    const auto portion = [&](Money all) {
      const auto up_to = [&](long double share) {
        return share >= 1 ? all : static_cast<Money>(share * static_cast<long double>(all));
      };
      return up_to(after) - up_to(before);
    };
    return {{},
            0,
            portion(whole_.idle),
            portion(whole_.boot),
            0,
            whole_.final,
            whole_.estimated,
            portion(whole_.unused)};
  }

 private:
  Row whole_;
  Money weights_;
  Money taken_ = 0;
};

}  // namespace

Grouping grouping_named(std::string_view name) {
  const auto found = std::ranges::find(grouping_names, lower(trim(name)));
  if (found == grouping_names.end())
    throw Failure("'{}' is not one of {}", excerpt(name, 40), join(grouping_names, ", "));
  return static_cast<Grouping>(found - grouping_names.begin());
}

std::vector<Grouping> Query::columns() const {
  std::vector<Grouping> all = by;
  for (const auto detail : of_work) {
    if (std::ranges::contains(by, Grouping::job) && !std::ranges::contains(by, detail)) all.push_back(detail);
  }
  return all;
}

bool Query::reads(Grouping grouping) const {
  return only.contains(grouping) || std::ranges::contains(columns(), grouping);
}

Tally::Tally(Query query)
    : query_(std::move(query)),
      by_work_(std::ranges::any_of(of_work, [&](Grouping each) { return query_.reads(each); })),
      by_day_(query_.reads(Grouping::day)),
      columns_(query_.columns()),
      calendar_(query_.timezone) {
  rows_.storage.push_back(std::make_unique<std::deque<Row>>());
  query_.spread = query_.spread && by_work_;
  if (!query_.spread) return;
  columns_.push_back(Grouping::pool);
  columns_.append_range(query_.only | std::views::keys);
}

void Row::add(const Row& other) {
  busy += other.busy;
  idle += other.idle;
  boot += other.boot;
  unused += other.unused;
  seconds += other.seconds;
  final = final && other.final;
  estimated = estimated || other.estimated;
}

Row& Tally::row(std::string_view key) {
  if (last_ != nullptr && last_->key == key) return *last_;
  const auto hash = std::hash<std::string_view>()(key);
  const auto found = index_.find({hash, key});
  if (found != index_.end()) return *(last_ = found->second);
  last_ = &rows_.storage.front()->emplace_back(Row{std::string(key)});
  index_.emplace(Key{hash, last_->key}, last_);
  return *last_;
}

std::string_view Tally::part_of(const Charge& charge, Grouping grouping) const {
  const Life& life = charge.life;
  const Run* run = charge.run;
  if (run == nullptr && charge.phase != Phase::busy && life.user.empty() &&
      std::ranges::contains(of_work, grouping))
    return charge.phase == Phase::boot ? "(boot)" : "(idle)";
  std::string_view part;
  switch (grouping) {
    case Grouping::pool:
      return life.pool;
    case Grouping::shape:
      return life.shape;
    case Grouping::worker:
      return life.name;
    case Grouping::day:
      return days_.upper_bound(charge.time)->second.second;
    case Grouping::job:
      return run != nullptr ? run->job : life.pool;
    case Grouping::space:
      part = life.space;
      break;
    case Grouping::user:
      part = run != nullptr ? run->user : life.user;
      break;
    case Grouping::account:
      if (run != nullptr) part = run->account;
  }
  return part.empty() ? "(none)" : part;
}

void Tally::book(const Charge& charge, const Row& amount) {
  for (const auto& [grouping, wanted] : query_.only) {
    if (!query_.spread && !passes(grouping, part_of(charge, grouping), wanted)) return;
  }
  key_.clear();
  for (const auto grouping : columns_) key_.append(part_of(charge, grouping)).push_back('\0');
  key_.pop_back();
  row(key_).add(amount);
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
  for (Millis time = from; by_day_ && time < to; edges_.push_back(time)) {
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
    if (run.ended == run.began && run.began + 1000 > from && run.began < to && query_.reads(Grouping::job))
      book({life, &run, Phase::busy, std::max(from, run.began)}, {});
  }
}

void Tally::add_slice(const Life& life, const History& prices, Millis from, Millis to, Phase phase) {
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
    book({life, run, phase, from},
         {{},
          paid,
          0,
          0,
          by_work_ ? seconds : 0,
          ended || (by_work_ && run->ended),
          run->estimated || (life.estimated && run->ended.value_or(open_ended) >= life.ended)});
  }

  // Where jobs are known, only they count as busy.
  if (phase == Phase::busy && !life.runs.empty()) phase = Phase::idle;
  Row rest{{}, 0, 0, 0, seconds, ended, life.estimated};
  if (phase == Phase::busy)
    rest.busy = left;
  else
    (phase == Phase::boot ? rest.boot : rest.idle) = left;
  if (!running_.empty()) rest.unused = rest.idle;
  if (by_work_) rest.seconds *= static_cast<double>(divisor - shares) / whole_share;
  if (!by_work_ || shares < whole_share || left > 0) book({life, nullptr, phase, from}, rest);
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

// Idle and boot time goes to the work in the same pool, and with the same shape, day and so on where the rows
// tell those apart.
Rows Tally::spread() && {
  struct Group {
    std::vector<const Row*> work;
    std::vector<const Row*> overhead;
  };
  std::map<std::string, Group> groups;
  for (const auto& each :
       rows_.storage | std::views::transform([](auto& part) -> auto& { return *part; }) | std::views::join) {
    if (each.key.empty()) continue;
    std::string name;
    bool is_work = true;
    for (const auto& [grouping, part] : std::views::zip(columns_, each.parts())) {
      if (std::ranges::contains(of_work, grouping))
        is_work = part != "(idle)" && part != "(boot)";
      else
        name.append(part).push_back('\0');
    }
    (is_work ? groups[name].work : groups[name].overhead).push_back(&each);
  }
  Tally result({.by = query_.by, .timezone = query_.timezone});
  const auto keep = [&](const Row& each, const Row& more) {
    const auto parts = each.parts();
    for (const auto& [grouping, part] : std::views::zip(columns_, parts)) {
      if (query_.only.contains(grouping) && !passes(grouping, part, query_.only.at(grouping))) return;
    }
    Row& kept = result.row({each.key.data(), parts[result.columns_.size()].data() - 1});
    kept.add(each);
    kept.add(more);
  };
  for (const auto& [name, group] : groups) {
    Row overhead;
    Money use = 0;
    for (const Row* each : group.work) use += each->cost();
    for (const Row* each : group.overhead) use > 0 ? overhead.add(*each) : keep(*each, {});
    Portions portions(overhead, use);
    for (const Row* each : group.work) keep(*each, use > 0 ? portions.take(each->cost()) : Row());
  }
  return std::move(result).rows();
}

Rows Tally::rows() && {
  if (query_.spread) return std::move(*this).spread();
  std::vector<std::pair<double, const Row*>> ranked;
  for (const auto& part : rows_.storage) {
    for (const auto& each : *part) {
      if (!each.key.empty()) ranked.emplace_back(-static_cast<double>(each.cost()), &each);
    }
  }
  if (query_.by.front() == Grouping::day) {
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
